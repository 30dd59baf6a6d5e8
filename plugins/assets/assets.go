// Package assets runs a self-hosted control plane from a folder of the
// integrator's own keys and manifests, in the manner of bootkube.
//
// A self-hosted API server is a pod that the kubelet learns of from an API
// server. Whenever there is none to ask, a temporary control plane of static
// pods runs until the self-hosted one does.
package assets

import (
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/podsecurity"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	kubernetesDir = "/etc/kubernetes"
	staticPodDir  = kubernetesDir + "/manifests"
	kubeletDir    = "/var/lib/kubelet"
	ownDir        = sdk.StateDir + "/" + assetdir.Engine + "-engine"
	runDir        = sdk.RunDir + "/" + assetdir.Engine
	// apiName is in every API server's certificate, unlike this node's address.
	apiName = "kubernetes"
)

type config struct {
	Workloads bool                     `toml:"workloads" doc:"Whether ordinary pods may run on the control plane. With false, it is tainted."`
	Kubelet   map[string]any           `toml:"kubelet" doc:"Fields of the KubeletConfiguration. They override those that other plugins contribute."`
	KubeProxy map[string]any           `toml:"kube_proxy" doc:"Fields of the KubeProxyConfiguration. Used only if the assets' images.toml names kube_proxy."`
	CoreDNS   coreaddons.CoreDNSConfig `toml:"coredns" doc:"Settings of the cluster's DNS server. Used only if the assets' images.toml names coredns."`
}

// Validate refuses the fields that the engine sets itself.
func (c config) Validate() error {
	var problems sdk.Problems
	engine.RefuseKeys(&problems, "kubelet", c.Kubelet, engine.ReservedKubeletFields())
	engine.RefuseKeys(&problems, "kube_proxy", c.KubeProxy, coreaddons.ReservedKubeProxyFields())
	return problems.Err()
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       assetdir.Engine,
		Summary:    "Runs a self-hosted control plane from your own keys and manifests",
		Defaults:   config{Workloads: true},
		Components: describe,
	}
}

// node is what all the components share.
type node struct {
	board  sdk.Board
	config config
	*folder
	changer *nodestate.Changer
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	if setup.Board.Cluster.Engine != assetdir.Engine {
		return nil, nil
	}
	if role := setup.Board.Node.Role; role != sdk.ControlPlane {
		return nil, fmt.Errorf("node.role is %s, but the assets engine runs only a control plane: "+
			"choose another engine or role", role)
	}
	folder, err := readFolder(setup)
	if err != nil {
		return nil, err
	}
	n := &node{board: setup.Board, config: config, folder: folder}
	n.changer = &nodestate.Changer{Disk: n.disk(), Started: time.Now()}
	addons, err := n.addons(setup)
	addons = append(addons, n.changer.ResetComponents(factoryreset.KubeletData(kubeletDir, n.config.Kubelet))...)
	return append([]sdk.Component{
		n.membershipComponent(),
		n.filesComponent(),
		coreaddons.ResolverComponent(),
		n.etcdComponent(),
		engine.WithPorts(n.kubeletComponent(), engine.KubeletPorts(config.Kubelet), engine.ServerPorts(n.port)),
		(&controlPlane{node: n}).component(),
		apiComponent(),
		versionComponent(),
		n.memoryComponent(),
		election.DeadLeasesComponent(sdk.KubernetesAPI),
		n.leases().RecordComponent(controlPlaneName),
		engine.RegistrationComponent(kubeletService, nil),
	}, addons...), err
}

const manifestsName = "assets-manifests"

func (n *node) addons(setup *sdk.Setup) (components []sdk.Component, err error) {
	components = []sdk.Component{{
		Name: manifestsName, Scope: sdk.ClusterScope, Objects: n.manifests, Images: manifest.Images(n.manifests),
	}}
	api := coreaddons.API{Cluster: n.board.Cluster, Port: n.port, Name: apiName}
	if image := n.images.KubeProxy; image != "" {
		components = append(components,
			coreaddons.KubeProxy{API: api, Config: n.config.KubeProxy, Image: image}.Component(setup))
	}
	if image := n.images.CoreDNS; image != "" {
		dns, err := coreaddons.CoreDNS{API: api, Config: n.config.CoreDNS, Image: image}.Component()
		if err != nil {
			return nil, err
		}
		components = append(components, dns)
	}
	lookup := coreaddons.LookupComponent(n.board.Cluster, controlPlaneName, sdk.PodNetwork)
	for _, component := range components {
		lookup.Needs = append(lookup.Needs, component.Name)
	}
	return slices.Concat(components, []sdk.Component{lookup}, n.policy().Components()), nil
}

// policy goes by the flags of the assets, which alone decide what their API server enforces.
func (n *node) policy() controlplane.APIPolicy {
	own := map[string]string{}
	for _, name := range []string{"admission-control-config-file", "disable-admission-plugins"} {
		own[name] = n.api.flag(name)
	}
	return controlplane.APIPolicy{PodSecurity: podsecurity.Baseline, Own: own}
}

// apiComponent accepts the temporary API server, since the self-hosted
// control plane may need what other plugins apply, such as the pod network.
func apiComponent() sdk.Component {
	return sdk.Component{
		Name:     assetdir.APIServer,
		Provides: []string{sdk.KubernetesAPI},
		Needs:    []string{sdk.Kubelet, etcdName},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			// This read has the host check again when one API server replaces another.
			if _, err := host.Runtime.Running(ctx, ""); err != nil {
				return sdk.Status{}, err
			}
			if engine.AskAPI(ctx, host, "/readyz") != nil {
				return sdk.Waiting(`an API server to report that it is ready: see "keelson why %s"`, controlPlaneName).
					WithRecheck(plan.WhileWaiting), nil
			}
			return sdk.Ready().WithRecheck(plan.WhileReady), nil
		},
	}
}

// versionComponent is never unready for an upgrade, which here is a change of manifests.
func versionComponent() sdk.Component {
	return sdk.Component{
		Name:  wellknown.KubernetesVersion,
		Needs: []string{sdk.KubernetesAPI},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			version, err := skew.APIVersion(ctx, host.Kube)
			return sdk.Ready().WithOutput(sdk.OutputVersion, version.String()).WithRecheck(time.Minute), err
		},
	}
}
