package node

import (
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

func (c containerd) requires() sdk.Requirements {
	options := []string{
		"CONFIG_NET_NS", "CONFIG_PID_NS", "CONFIG_IPC_NS", "CONFIG_UTS_NS", "CONFIG_SECCOMP_FILTER", "CONFIG_POSIX_MQUEUE",
		"CONFIG_CGROUP_BPF|CONFIG_CGROUP_DEVICE",
	}
	if c.snapshotter == "" || c.snapshotter == "overlayfs" {
		options = append(options, "CONFIG_OVERLAY_FS")
	}
	return sdk.Requirements{
		Programs:       []string{containerdProgram, "containerd-shim-runc-v2", "runc"},
		KernelOptions:  options,
		Writable:       []string{containerdRoot},
		Disabled:       []string{containerdService},
		ServiceConfigs: map[string]string{containerdService: containerdConfig},
	}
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
