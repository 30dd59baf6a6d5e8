package kubeadm

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	kubeadmAPI    = "kubeadm.k8s.io/v1beta4"
	kubeletKind   = "KubeletConfiguration"
	kubeProxyKind = "KubeProxyConfiguration"
)

// nodeInfo is what kubeadm's config needs to know of the running device.
type nodeInfo struct {
	name    string
	address netip.Addr
	// secondary is the address of the other IP family, in a dual-stack cluster.
	secondary   sdk.Addresses
	contributed sdk.EngineSettings
}

func exampleNodeInfo() nodeInfo {
	return nodeInfo{name: "node", address: netip.MustParseAddr("192.0.2.1")}
}

func readNodeInfo(ctx context.Context, host *sdk.Host) (nodeInfo, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nodeInfo{}, err
	}
	addresses, err := host.NodeAddresses(ctx)
	if err != nil {
		return nodeInfo{}, err
	}
	contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
	return nodeInfo{name: node.Name, address: node.Address, secondary: addresses[1:], contributed: contributed}, err
}

// endpoint is always set: a cluster founded without one can never be joined.
func (d *driver) endpoint(at nodeInfo) string {
	return d.api().Endpoint(at.address)
}

func (d *driver) api() coreaddons.API { return coreaddons.API{Cluster: d.board.Cluster, Port: apiPort} }

func (d *driver) kubeProxy() coreaddons.KubeProxy {
	return coreaddons.KubeProxy{
		API: d.api(), Config: d.config.KubeProxy,
		Image: d.release.images[coreaddons.KubeProxyName], Readers: []string{joinersGroup},
	}
}

// documents is kubeadm's config file.
func (d *driver) documents(version string, at nodeInfo) []sdk.Object {
	return []sdk.Object{
		d.initDocument(at), d.clusterDocument(version, at), d.kubeletDocument(at), d.kubeProxy().Document(),
	}
}

func (d *driver) initDocument(at nodeInfo) sdk.Object {
	return sdk.Object{
		"apiVersion":       kubeadmAPI,
		"kind":             "InitConfiguration",
		"localAPIEndpoint": sdk.Object{"advertiseAddress": at.address.String(), "bindPort": apiPort},
		"nodeRegistration": sdk.Object{
			"name":            at.name,
			"criSocket":       "unix://" + wellknown.RuntimeSocket,
			"imagePullPolicy": "Never",
			"kubeletExtraArgs": flags(d.roleFlags(), map[string]string{
				"node-ip": append(sdk.Addresses{at.address}, at.secondary...).String(),
				// kubeadm leaves it out if it is today's host name, which may change.
				"hostname-override": at.name,
			}, d.config.ExtraArgs.Kubelet),
		},
	}
}

// roleFlags has a witness known for one from the moment that it registers.
func (d *driver) roleFlags() map[string]string {
	if d.board.Node.Role != sdk.Witness {
		return nil
	}
	return map[string]string{"node-labels": sdk.RoleLabel + "=" + string(sdk.Witness)}
}

func (d *driver) clusterDocument(version string, at nodeInfo) sdk.Object {
	cluster, args := d.board.Cluster, d.config.ExtraArgs
	sans := slices.Concat([]string{"localhost", "127.0.0.1"}, d.config.SANs, at.contributed.SANs)
	document := sdk.Object{
		"apiVersion":           kubeadmAPI,
		"kind":                 "ClusterConfiguration",
		"kubernetesVersion":    version,
		"controlPlaneEndpoint": d.endpoint(at),
		"encryptionAlgorithm":  d.config.KeyAlgorithm,
		"networking": sdk.Object{
			"podSubnet":     cluster.PodSubnets().String(),
			"serviceSubnet": cluster.ServiceSubnets().String(), "dnsDomain": cluster.Domain,
		},
		"apiServer": sdk.Object{
			"certSANs":  slices.Compact(slices.Sorted(slices.Values(sans))),
			"extraArgs": flags(d.apiServerDefaults(), args.APIServer), "extraVolumes": policyVolumes(),
		},
		"controllerManager": sdk.Object{"extraArgs": flags(map[string]string{
			"flex-volume-plugin-dir": volumePluginDir, "profiling": "false",
			// Each controller makes an account and a token as it starts, one after another.
			"kube-api-qps": "200", "kube-api-burst": "400",
		}, args.ControllerManager)},
		"scheduler": sdk.Object{"extraArgs": flags(map[string]string{"profiling": "false"}, args.Scheduler)},
		"etcd":      sdk.Object{"local": sdk.Object{"dataDir": etcdDir, "extraArgs": flags(args.Etcd)}},
	}
	if d.config.ImageRepository != "" {
		document["imageRepository"] = d.config.ImageRepository
	}
	return document
}

func (d *driver) kubeletDocument(at nodeInfo) sdk.Object {
	document := sdk.Object{
		"volumePluginDir": volumePluginDir, "resolvConf": coreaddons.PodResolvConf,
		"tlsCipherSuites": controlplane.CipherSuites(),
	}
	document.Merge(at.contributed.Kubelet)
	document.Merge(d.config.Kubelet)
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
