package coreaddons

import (
	"context"
	_ "embed"
	"errors"
	"net/netip"
	"os"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

//go:embed objects/kube-proxy.yaml
var kubeProxyYAML string

// KubeProxyName is the name of the component, and of its DaemonSet.
const KubeProxyName = "kube-proxy"

// KubeProxy gives Services their addresses.
type KubeProxy struct {
	API
	// Config contains fields of the KubeProxyConfiguration.
	Config sdk.Object
	// Image is empty where it is not known, as on a workstation.
	Image string
	// Readers are groups that may read its config.
	Readers []string
}

// ReservedKubeProxyFields maps the fields that an engine sets itself to what a board should do instead.
func ReservedKubeProxyFields() map[string]string {
	return map[string]string{"apiVersion": "remove it", "kind": "remove it", "clusterCIDR": "set cluster.pod_subnet"}
}

// Component does not need the pod network, which may need Services.
func (p KubeProxy) Component(setup *sdk.Setup) sdk.Component {
	_, noModules := os.Stat(setup.Path("/lib/modules"))
	base := func() []sdk.Object {
		objects := manifest.MustParse("kube-proxy.yaml", []byte(kubeProxyYAML))
		daemonSet := ofKind(objects, "DaemonSet")
		manifest.Containers(daemonSet)[0]["image"] = p.Image
		markVersion(daemonSet, p.Image)
		if noModules != nil {
			kubeobject.DropVolume(manifest.PodSpec(daemonSet), "lib-modules")
		}
		return objects
	}
	likely, _ := p.withConfig(base(), anyNode()) // Render reports it
	return sdk.Component{
		Name:     KubeProxyName,
		Scope:    sdk.ClusterScope,
		Images:   strings.Fields(p.Image),
		Objects:  likely,
		Requires: p.requires(),
		Render: func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			node, err := host.Facts.Node(ctx)
			if err != nil {
				return nil, err
			}
			return p.withConfig(base(), node.Address)
		},
	}
}

func (p KubeProxy) withConfig(objects []sdk.Object, node netip.Addr) ([]sdk.Object, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	config, configErr := manifest.Marshal(p.Document())
	cluster := sdk.Object{"server": "https://" + p.Endpoint(node), "certificate-authority": account + "ca.crt"}
	if p.Name != "" {
		cluster["tls-server-name"] = p.Name
	}
	kubeconfig, kubeconfigErr := bootstrap.MarshalKubeconfig(cluster, sdk.Object{"tokenFile": account + "token"})
	ofKind(objects, "DaemonSet").Set(sdk.Fingerprint(config, kubeconfig)[:16],
		"spec", "template", "metadata", "annotations", kubeobject.RevisionAnnotation)
	settings := []sdk.Object{
		kubeobject.ConfigMap(kubeobject.SystemNamespace, KubeProxyName,
			sdk.Object{"config.conf": string(config), "kubeconfig.conf": string(kubeconfig)}),
	}
	if len(p.Readers) > 0 {
		settings = kubeobject.ReadableBy(settings[0], KubeProxyName, kubeobject.Subjects("Group", p.Readers...))
	}
	return append(objects, settings...), errors.Join(configErr, kubeconfigErr)
}

// Document returns the whole KubeProxyConfiguration.
func (p KubeProxy) Document() sdk.Object {
	// By default an endpoint that comes just after a sync waits a whole second.
	promptly := func() sdk.Object { return sdk.Object{"minSyncPeriod": "100ms"} }
	document := sdk.Object{
		"apiVersion":       "kubeproxy.config.k8s.io/v1alpha1",
		"kind":             "KubeProxyConfiguration",
		"clusterCIDR":      p.Cluster.PodSubnets().String(),
		"clientConnection": sdk.Object{"kubeconfig": "/var/lib/kube-proxy/kubeconfig.conf"},
		"iptables":         promptly(),
		"nftables":         promptly(),
	}
	document.Merge(p.Config)
	return document
}

// requires names no programs, as kube-proxy's image brings its own.
func (p KubeProxy) requires() sdk.Requirements {
	options := []string{"CONFIG_NF_CONNTRACK", "CONFIG_NF_NAT"}
	switch p.Document().String("mode") {
	case "nftables":
		options = append(options, "CONFIG_NF_TABLES", "CONFIG_NFT_CT",
			"CONFIG_NFT_NAT", "CONFIG_NFT_MASQ", "CONFIG_NFT_NUMGEN", "CONFIG_NFT_REJECT")
	case "ipvs":
		options = append(options, "CONFIG_IP_VS", "CONFIG_IP_SET", "CONFIG_DUMMY")
	default:
		options = append(options, "CONFIG_NFT_COMPAT|CONFIG_IP_NF_NAT|CONFIG_IP6_NF_NAT", "CONFIG_NETFILTER_XT_MARK",
			"CONFIG_NETFILTER_XT_MATCH_ADDRTYPE", "CONFIG_NETFILTER_XT_MATCH_COMMENT",
			"CONFIG_NETFILTER_XT_MATCH_CONNTRACK", "CONFIG_NETFILTER_XT_MATCH_STATISTIC")
	}
	return sdk.Requirements{KernelOptions: options}
}
