package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	bridgeName   = "node-bridge"
	podRangeName = "node-pod-range"
	bridgeFile   = "50-keelson-bridge.conflist"
	bridgeLink   = "cni0"
	podRangeKey  = "pod-range"
)

// bridge is the default pod network: a Linux bridge on each node.
type bridge struct {
	config     config
	podSubnets sdk.Subnets
	// endpoint is set on a node that may have peers.
	endpoint string
}

// enabled lets an add-on that brings the pod network turn the bridge off.
func (b bridge) enabled(ctx context.Context, host *sdk.Host) (bool, error) {
	choice, err := sdk.Contributed[cni.Choice](ctx, host, sdk.PodNetwork)
	return b.config.Network == "bridge" || (b.config.Network == "auto" && choice.Provider == ""), err
}

// component comes before the kubelet, so that the Node is Ready at its first status.
func (b bridge) component() sdk.Component {
	component := sdk.Component{
		Name:   bridgeName,
		Needs:  []string{sdk.EngineFiles},
		Before: []string{sdk.Kubelet},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			if err := b.forgetEarlierRange(ctx, host); err != nil {
				return err
			}
			return b.apply(ctx, host)
		},
		Check:    b.check,
		Requires: b.requires(),
	}
	switch b.config.Network {
	case "bridge":
		component.Contributions = []sdk.Contribution{cni.Choice{Provider: "bridge"}.Contribution()}
	case "auto":
		component.Contributions = []sdk.Contribution{cni.Choice{BridgeByDefault: true}.Contribution()}
	}
	return component
}

func (b bridge) requires() sdk.Requirements {
	if b.config.Network == "none" {
		return sdk.Requirements{}
	}
	return sdk.Requirements{
		Programs:      append(cni.Programs("bridge", "host-local", "portmap"), "iptables|nft"),
		KernelOptions: []string{"CONFIG_VETH", "CONFIG_BRIDGE", "CONFIG_BRIDGE_NETFILTER", "CONFIG_NF_NAT"},
	}
}

// podRanges are those that the cluster gave this node, one in each pod subnet. Until it has, a node
// with no endpoint takes the first ones, and any other has none.
func (b bridge) podRanges(ctx context.Context, host *sdk.Host) (sdk.Subnets, error) {
	kept, err := host.State.Get(ctx, podRangeKey)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return nil, err
	}
	text, givenBy, _ := strings.Cut(string(kept), " ")
	given := parseRanges(strings.Split(text, ","))
	if slices.EqualFunc(b.podSubnets, given, netip.Prefix.Overlaps) && (b.endpoint == "" || b.endpoint == givenBy) {
		return given, nil
	}
	if b.endpoint != "" {
		return nil, nil
	}
	var first sdk.Subnets
	for _, subnet := range b.podSubnets {
		bits := 24
		if subnet.Addr().Is6() {
			bits = 64
		}
		first = append(first, netip.PrefixFrom(subnet.Masked().Addr(), max(bits, subnet.Bits())))
	}
	return first, nil
}

// parseRanges leaves out what is no range.
func parseRanges(texts []string) (ranges sdk.Subnets) {
	for _, text := range texts {
		if parsed, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, parsed)
		}
	}
	return ranges
}

// rangesOf returns a Node's pod ranges.
func rangesOf(node sdk.Object) sdk.Subnets {
	if all := node.Strings("spec", "podCIDRs"); len(all) > 0 {
		return parseRanges(all)
	}
	return parseRanges([]string{node.String("spec", "podCIDR")})
}

// ipam keeps its leases in memory, so that a power cut leaks no address.
func ipam(ranges sdk.Subnets) sdk.Object {
	config := sdk.Object{"type": "host-local", "dataDir": cni.LeaseDir}
	if len(ranges) == 1 {
		config["subnet"] = ranges[0]
	} else {
		config["ranges"] = [][]sdk.Object{{{"subnet": ranges[0]}}, {{"subnet": ranges[1]}}}
	}
	return config
}

// forgetEarlierRange is for a node that joins again, after a reset or after it
// left. Its kubelet starts afresh, and its old range may be another node's now.
func (b bridge) forgetEarlierRange(ctx context.Context, host *sdk.Host) error {
	dir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeletDir)
	if b.endpoint == "" || errors.Is(err, sdk.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := os.Stat(host.Path(path.Join(dir, "pods"))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return host.State.Delete(ctx, podRangeKey)
}

// file has no content while the node has no range.
func (b bridge) file(ctx context.Context, host *sdk.Host) (name string, content []byte, err error) {
	dir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputCNIConfigDir)
	if err != nil {
		return "", nil, err
	}
	ranges, err := b.podRanges(ctx, host)
	if err != nil || len(ranges) == 0 {
		return path.Join(dir, bridgeFile), nil, err
	}
	content, err = json.MarshalIndent(sdk.Object{
		"cniVersion": "1.0.0",
		"name":       cni.Network,
		"plugins": []sdk.Object{{
			"type": "bridge", "bridge": bridgeLink, "isDefaultGateway": true, "forceAddress": true,
			"hairpinMode": true, "ipMasq": b.config.Masquerade, "ipam": ipam(ranges),
		}, {
			"type": "portmap", "capabilities": sdk.Object{"portMappings": true},
		}},
	}, "", "  ")
	return path.Join(dir, bridgeFile), append(content, '\n'), err
}

func (b bridge) apply(ctx context.Context, host *sdk.Host) error {
	name, content, err := b.file(ctx, host)
	if err != nil {
		return err
	}
	if on, err := b.enabled(ctx, host); err != nil {
		return err
	} else if !on || content == nil {
		return durable.Remove(host.Path(name))
	}
	return host.WriteFile(name, content, 0o644)
}

func (b bridge) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	on, enabledErr := b.enabled(ctx, host)
	name, content, fileErr := b.file(ctx, host)
	folders, err := cni.EngineFolders(ctx, host)
	if err := cmp.Or(enabledErr, fileErr, err); err != nil {
		return sdk.Status{}, err
	}
	if !on || content == nil {
		if _, err := host.ReadFile(ctx, name); err == nil {
			return sdk.Drifted("the bridge is off or has no range yet, but %s is still there", name), nil
		}
		return sdk.Ready(), nil
	}
	if status, err := host.CheckFile(ctx, name, content); !status.Ready {
		return status, err
	}
	return folders.CheckPlugins(ctx, host, "bridge", "host-local", "portmap")
}
