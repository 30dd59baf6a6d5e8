// Package flannel is the pod network across nodes. Enabling it turns the
// node's own bridge off.
package flannel

import (
	"context"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

const (
	name       = "flannel"
	nodeName   = "flannel-node"
	configFile = "10-flannel.conflist"
	subnetFile = "/run/flannel/subnet.env"
)

type config struct {
	addon.Config
	Backend    string `toml:"backend" enum:"vxlan,host-gw,wireguard" doc:"How packets travel between nodes. \"vxlan\" needs that kernel module and UDP port 8472 between nodes, \"host-gw\" needs all nodes on one link, and \"wireguard\" needs that kernel module."`
	Masquerade bool   `toml:"masquerade" doc:"Give pods' outgoing traffic the node's address (source NAT)."`
	NFTables   bool   `toml:"nftables" doc:"Write flannel's rules with nftables instead of iptables."`
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       name,
		Summary:    "Connects the pods of all nodes, in place of each node's own bridge",
		Defaults:   config{Backend: "vxlan", Masquerade: true},
		Components: describe,
	}
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	flannel, err := network{config, setup.Board.Cluster}.recipe().Complete(setup, config.Config, sdk.Component{
		Name:     name,
		Provides: []string{cni.Primary},
		Needs:    []string{nodeName},
		// Its pod may reach the API through a Service, and backs off if it cannot.
		After:  []string{"kube-proxy"},
		Before: []string{sdk.PodNetwork},
		Check:  check,
	})
	if err != nil {
		return nil, err
	}
	// This one stays valid when the manifests are not, so that the bridge stays off.
	node := sdk.Component{
		Name:          nodeName,
		Needs:         []string{sdk.EngineFiles},
		Modules:       []string{"br_netfilter"},
		Contributions: []sdk.Contribution{cni.Choice{Provider: name}.Contribution(), ports(config.Backend).Contribution()},
		Check:         checkPlugins,
		Remove:        addonkit.Cleanup(removeFromNode),
	}
	node.Requires.Programs = cni.Programs("bridge", "host-local", "portmap")
	kernelOptions := map[string][]string{"vxlan": {"CONFIG_VXLAN"}, "wireguard": {"CONFIG_WIREGUARD"}}
	node.Requires.KernelOptions = kernelOptions[config.Backend]
	return append([]sdk.Component{node}, flannel...), nil
}

func checkPlugins(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return folders.CheckPlugins(ctx, host, "bridge", "host-local", "portmap")
}

func check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	configs, err := folders.Configs(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	configs = slices.DeleteFunc(configs, func(file string) bool { return strings.HasPrefix(file, "00-multus.") })
	if len(configs) > 0 && configs[0] < configFile {
		return sdk.Waiting("%s to be removed: it is a second pod network, and pods would get it in place of flannel",
			path.Join(folders.Config, configs[0])), nil
	}
	return cni.AwaitFiles(ctx, host, name, path.Join(folders.Bin, name), path.Join(folders.Config, configFile), subnetFile)
}

// removeFromNode runs once flannel's pods are gone.
func removeFromNode(ctx context.Context, host *sdk.Host) error {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return err
	}
	return addonkit.RemoveFiles(host, path.Join(folders.Config, configFile), path.Join(folders.Bin, name), subnetFile)
}
