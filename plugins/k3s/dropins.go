package k3s

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Keelson's files in k3s's config folder, which k3s reads in order of name.
const (
	nodeDropIn    = "10-keelson-node.yaml"
	clusterDropIn = "20-keelson-cluster.yaml"
	tokenDropIn   = "30-keelson-token.yaml" //nolint:gosec // a name
	boardDropIn   = "40-keelson-board.yaml"
)

const gatewayAPI = "gateway-api-crd"

// configFiles returns Keelson's drop-ins and the kubelet's config. The same inputs give the same bytes.
func (d *driver) configFiles(
	ctx context.Context, host *sdk.Host, r joinState,
) (files []fileset.File, kubelet sdk.Object, err error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, nil, err
	}
	addresses, err := host.NodeAddresses(ctx)
	if err != nil {
		return nil, nil, err
	}
	contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
	if err != nil {
		return nil, nil, err
	}
	if kubelet, err = d.kubeletSettings(ctx, host, contributed); err != nil {
		return nil, nil, err
	}
	cluster := d.clusterSettings(contributed)
	if !d.isWorker() {
		overrides, _ := readOverrides(ctx, host) // the service reports a bad one
		policy := d.policy(overrides.files...)
		files, cluster[apiArgs+"+"] = policy.Files(), argsOf(policy.Flags())
	}
	for _, file := range []struct {
		path     string
		settings sdk.Object
	}{
		{path.Join(configDir, nodeDropIn), d.nodeSettings(node.Name, addresses)},
		{path.Join(configDir, clusterDropIn), cluster},
		{path.Join(configDir, tokenDropIn), d.joinSettings(r)},
		{path.Join(configDir, boardDropIn), d.boardSettings()},
		{kubeletConfig, kubelet},
	} {
		content, err := manifest.Marshal(file.settings)
		if err != nil {
			return nil, nil, err
		}
		files = append(files,
			fileset.File{Path: file.path, Content: append([]byte("# Written by Keelson, which undoes any edit.\n"), content...)})
	}
	return files, kubelet, nil
}

func (d *driver) nodeSettings(name string, addresses sdk.Addresses) sdk.Object {
	settings := sdk.Object{
		"node-name": name, "node-ip": addresses.String(),
		"container-runtime-endpoint": "unix://" + wellknown.RuntimeSocket,
		"kubelet-arg":                []string{"config=" + kubeletConfig},
	}
	if d.board.Node.Role == sdk.Witness {
		settings.Merge(sdk.Object{
			"disable-apiserver": true, "disable-controller-manager": true, "disable-scheduler": true,
			"node-label": []string{sdk.RoleLabel + "=" + string(sdk.Witness)},
		})
	}
	return settings
}

// clusterSettings contains what all servers must agree on. An agent learns it from them.
func (d *driver) clusterSettings(contributed sdk.EngineSettings) sdk.Object {
	if d.isWorker() {
		return sdk.Object{}
	}
	cluster := d.board.Cluster
	kept := func(addon string) bool {
		// Traefik's own chart contained the Gateway API's definitions, until k3s gave them one.
		return slices.Contains(d.config.Addons, addon) ||
			(addon == gatewayAPI && slices.Contains(d.config.Addons, "traefik"))
	}
	packaged := []string{"coredns", gatewayAPI, "local-storage", "metrics-server", "servicelb", "traefik"}
	sans := slices.Concat([]string{"localhost"}, d.config.SANs, contributed.SANs)
	if name, _, err := net.SplitHostPort(cluster.Endpoint); err == nil {
		sans = append(sans, name)
	}
	return sdk.Object{
		"cluster-cidr": cluster.PodSubnets().String(), "service-cidr": cluster.ServiceSubnets().String(),
		"cluster-dns": cluster.DNSAddress().String(), "cluster-domain": cluster.Domain,
		"tls-san":         slices.Compact(slices.Sorted(slices.Values(sans))),
		"flannel-backend": "none",
		"disable":         slices.DeleteFunc(packaged, kept),

		"disable-cloud-controller":    true,
		"disable-helm-controller":     !kept("helm-controller") && !kept("traefik") && !kept(gatewayAPI),
		"disable-network-policy":      !kept("network-policy"),
		"etcd-disable-snapshots":      true,
		"kube-controller-manager-arg": []string{"flex-volume-plugin-dir=" + volumePluginDir},
	}
}

func (d *driver) joinSettings(r joinState) sdk.Object {
	settings := sdk.Object{"token": r.pinned(string(r.Token))}
	if r.isServer() {
		settings["token"] = r.pinned("server:" + r.serverToken(r.Generation))
	}
	if r.Encrypted {
		settings["secrets-encryption"] = true
	}
	if server := d.joinAddress(r); server != "" {
		settings["server"] = "https://" + server
	} else if r.Etcd {
		settings["cluster-init"] = true
	}
	if r.isServer() && settings["server"] == nil {
		settings["token"] = r.serverToken(r.Generation) // the first server takes the bare form
	}
	return settings
}

// joinAddress is where k3s joins if it has no data. A founder gets one with its
// first peer, since cluster-init would then found a second cluster.
func (d *driver) joinAddress(r joinState) string {
	switch {
	case len(r.Peers) > 0:
		return cmp.Or(d.board.Cluster.Endpoint, netip.AddrPortFrom(r.Peers[0], controlplane.APIPort).String())
	case r.Joined:
		return d.board.Cluster.Endpoint
	}
	return ""
}

func (d *driver) kubeletSettings(
	ctx context.Context, host *sdk.Host, contributed sdk.EngineSettings,
) (sdk.Object, error) {
	driver, err := host.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver)
	settings := sdk.Object{
		"volumePluginDir": volumePluginDir, "resolvConf": coreaddons.PodResolvConf,
		"healthzBindAddress": "127.0.0.1", "healthzPort": 10248,
	}
	settings.Merge(contributed.Kubelet)
	settings.Merge(d.config.Kubelet)
	settings.Merge(sdk.Object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": driver,
	})
	engine.CompleteKubeletConfig(settings, append(d.roleTaints(), d.board.Node.Taints...))
	return settings, errors.Join(err, memory.ReserveIfDue(ctx, host, settings, !d.isWorker()))
}

func (d *driver) memoryComponent() sdk.Component {
	kubelet := func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
		if err != nil {
			return nil, err
		}
		return d.kubeletSettings(ctx, host, contributed)
	}
	return (&memory.Adopter{Kubelet: kubelet, OutsidePods: !d.isWorker()}).Component()
}
