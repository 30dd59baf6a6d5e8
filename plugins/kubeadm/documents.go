package kubeadm

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	kubeadmAPI    = "kubeadm.k8s.io/v1beta4"
	kubeletKind   = "KubeletConfiguration"
	kubeProxyKind = "KubeProxyConfiguration"
)

// site is what kubeadm's config needs to know of the running device.
type site struct {
	name        string
	address     netip.Addr
	contributed sdk.EngineSettings
}

func exampleSite() site { return site{name: "node", address: netip.MustParseAddr("192.0.2.1")} }

func readSite(ctx context.Context, host *sdk.Host) (site, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return site{}, err
	}
	contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
	return site{name: node.Name, address: node.Address, contributed: contributed}, err
}

// endpoint is always set: a cluster founded without one can never be joined.
func (e *engine) endpoint(at site) string {
	return e.api().Endpoint(at.address)
}

func (e *engine) api() keelson.API { return keelson.API{Cluster: e.board.Cluster, Port: apiPort} }

func (e *engine) kubeProxy() keelson.KubeProxy {
	return keelson.KubeProxy{API: e.api(), Config: e.config.KubeProxy, Image: e.release.images[keelson.KubeProxyName], Readers: []string{joinersGroup}}
}

// documents is kubeadm's config file.
func (e *engine) documents(version string, at site) []sdk.Object {
	return []sdk.Object{e.initDocument(at), e.clusterDocument(version, at), e.kubeletDocument(at), e.kubeProxy().Document()}
}

func (e *engine) initDocument(at site) sdk.Object {
	return sdk.Object{
		"apiVersion":       kubeadmAPI,
		"kind":             "InitConfiguration",
		"localAPIEndpoint": sdk.Object{"advertiseAddress": at.address.String(), "bindPort": apiPort},
		"nodeRegistration": sdk.Object{
			"name":            at.name,
			"criSocket":       "unix://" + sdk.RuntimeSocket,
			"imagePullPolicy": "Never",
			"kubeletExtraArgs": flags(e.roleFlags(), map[string]string{
				"node-ip": at.address.String(),
				// kubeadm leaves it out if it is today's host name, which may change.
				"hostname-override": at.name,
			}, e.config.ExtraArgs.Kubelet),
		},
	}
}

// roleFlags has a witness known for one from the moment that it registers.
func (e *engine) roleFlags() map[string]string {
	if e.board.Node.Role != sdk.Witness {
		return nil
	}
	return map[string]string{"node-labels": "keelson.dev/role=" + string(sdk.Witness)}
}

func (e *engine) clusterDocument(version string, at site) sdk.Object {
	cluster, args := e.board.Cluster, e.config.ExtraArgs
	sans := slices.Concat([]string{"localhost", "127.0.0.1"}, e.config.SANs, at.contributed.SANs)
	document := sdk.Object{
		"apiVersion":           kubeadmAPI,
		"kind":                 "ClusterConfiguration",
		"kubernetesVersion":    version,
		"controlPlaneEndpoint": e.endpoint(at),
		"encryptionAlgorithm":  e.config.KeyAlgorithm,
		"networking": sdk.Object{
			"podSubnet": cluster.PodSubnet.String(), "serviceSubnet": cluster.ServiceSubnet.String(), "dnsDomain": cluster.Domain,
		},
		"apiServer": sdk.Object{
			"certSANs":  slices.Compact(slices.Sorted(slices.Values(sans))),
			"extraArgs": flags(e.apiServerDefaults(), args.APIServer), "extraVolumes": policyVolumes(),
		},
		"controllerManager": sdk.Object{"extraArgs": flags(map[string]string{
			"flex-volume-plugin-dir": volumePluginDir, "profiling": "false",
			// Each controller makes an account and a token as it starts, one after another.
			"kube-api-qps": "200", "kube-api-burst": "400",
		}, args.ControllerManager)},
		"scheduler": sdk.Object{"extraArgs": flags(map[string]string{"profiling": "false"}, args.Scheduler)},
		"etcd":      sdk.Object{"local": sdk.Object{"dataDir": etcdDir, "extraArgs": flags(args.Etcd)}},
	}
	if e.config.ImageRepository != "" {
		document["imageRepository"] = e.config.ImageRepository
	}
	return document
}

func (e *engine) kubeletDocument(at site) sdk.Object {
	document := sdk.Object{
		"volumePluginDir": volumePluginDir, "resolvConf": keelson.PodResolvConf, "tlsCipherSuites": controlplane.CipherSuites(),
	}
	document.Merge(at.contributed.Kubelet)
	document.Merge(e.config.Kubelet)
	document.Merge(sdk.Object{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": kubeletKind})
	return document
}

// flags merges layers into kubeadm's list of names and values.
func flags(layers ...map[string]string) []sdk.Object {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	list := []sdk.Object{}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		list = append(list, sdk.Object{"name": name, "value": merged[name]})
	}
	return list
}
