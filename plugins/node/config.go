package node

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// config is each node's own, but for NetworkPolicy, on which a cluster has to agree.
type config struct {
	Modules            []string          `toml:"modules" local:"true" doc:"Kernel modules to load. Setting this replaces the default list."`
	Sysctls            map[string]string `toml:"sysctls" local:"true" doc:"Kernel settings by name, on top of the IP forwarding and bridge filtering that Kubernetes needs. Each is written only if it differs. Write a name with slashes if a part of it contains a dot. One that the kernel lacks or refuses is skipped, with a warning."`
	WaitForPaths       []string          `toml:"wait_for_paths" local:"true" doc:"Paths that must exist before the node is named or containerd starts."`
	WaitForMounts      []string          `toml:"wait_for_mounts" local:"true" doc:"Mount points that must be mounted before the node is named or containerd starts. A folder with nothing mounted on it does not count."`
	DataFolders        []string          `toml:"data_folders" local:"true" doc:"Further folders that a factory reset empties, such as those that pods mount."`
	WaitForTime        time.Duration     `toml:"wait_for_time" local:"true" doc:"How long a boot waits for a time server to synchronise the clock, before it continues without. The default, 0s, does not wait."`
	DiskReserve        settings.Size     `toml:"disk_reserve" local:"true" doc:"Disk space that is kept in reserve, and released so that the node can boot when the disk is full."`
	RebootWhenReadOnly time.Duration     `toml:"reboot_when_read_only" local:"true" doc:"How long a disk that has turned read-only may stay so before the node reboots. With 0s it never reboots."`
	SerialFile         string            `toml:"serial_file" local:"true" doc:"The file that {serial} in node.name is read from, in place of the firmware's serial number. The node waits for it."`
	FallbackAddress    string            `toml:"fallback_address" local:"true" doc:"The address that a control plane without cluster.endpoint takes if no interface has one. Only the node itself can reach it. Empty means wait for a real address."`
	FallbackAfter      time.Duration     `toml:"fallback_after" local:"true" doc:"How long to wait for a real address before taking fallback_address."`
	CgroupDriver       string            `toml:"cgroup_driver" local:"true" enum:"auto,systemd,cgroupfs" doc:"The cgroup driver of containerd and the kubelet. auto is systemd under systemd, and otherwise cgroupfs."`
	Network            string            `toml:"network" local:"true" enum:"auto,bridge,none" doc:"The pod network. auto is the built-in bridge, unless a plugin such as flannel replaces it. bridge insists on the bridge. none is for a folder of manifests that brings its own pod network."`
	Masquerade         bool              `toml:"masquerade" local:"true" doc:"Whether the bridge gives pods' outgoing traffic the node's address. This needs iptables in the image."`
	NetworkPolicy      bool              `toml:"network_policy" doc:"Whether NetworkPolicy is enforced on the bridge and on flannel. Turn it off only if an add-on of yours enforces it."`
	Containerd         map[string]any    `toml:"containerd" local:"true" doc:"A table that is merged into containerd's config, which is of version 3. It may not set version or grpc.address."`
}

func defaults() config {
	return config{
		Modules: []string{"overlay", "br_netfilter"},
		// From the range kept for benchmarks, which no real network uses.
		FallbackAddress: "198.18.0.1",
		// Long enough for a switch port to start forwarding and DHCP to answer.
		FallbackAfter: 45 * time.Second,
		// Enough for etcd's next log file, and for the kubelet to start evicting.
		DiskReserve:        128 * settings.MiB,
		RebootWhenReadOnly: 5 * time.Minute,
		CgroupDriver:       "auto",
		Network:            "auto",
		Masquerade:         true,
		NetworkPolicy:      true,
	}
}

var (
	moduleName = regexp.MustCompile(`^\w[\w-]*$`)
	sysctlName = regexp.MustCompile(`^\w[\w-]*([./][\w-]+)+$`)
)

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	for i, module := range c.Modules {
		if !moduleName.MatchString(module) {
			problems.Add(fmt.Sprint("modules.", i), "%q is not a module's name, such as br_netfilter", module)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.Sysctls)) {
		if !sysctlName.MatchString(key) || strings.TrimSpace(c.Sysctls[key]) == "" {
			problems = append(problems, sdk.Problem{
				Path: []string{"sysctls", key}, Message: `must be a name and a value, such as "vm.swappiness" = "0"`,
			})
		}
	}
	requireAbsolute(&problems, "wait_for_paths", c.WaitForPaths)
	requireAbsolute(&problems, "wait_for_mounts", c.WaitForMounts)
	if err := (sdk.DeviceData{Paths: c.DataFolders}).Validate(); err != nil {
		problems.Add("data_folders", "%v", err)
	}
	if c.SerialFile != "" && !path.IsAbs(c.SerialFile) {
		problems.Add("serial_file", "must be an absolute path")
	}
	if address, _ := netip.ParseAddr(c.FallbackAddress); c.FallbackAddress != "" && !address.IsGlobalUnicast() {
		problems.Add("fallback_address", "must be empty, or an IP address that is neither loopback nor link-local")
	}
	waits := map[string]time.Duration{
		"wait_for_time": c.WaitForTime, "fallback_after": c.FallbackAfter, "reboot_when_read_only": c.RebootWhenReadOnly,
	}
	for _, key := range slices.Sorted(maps.Keys(waits)) {
		if waits[key] < 0 {
			problems.Add(key, "must not be negative")
		}
	}
	for _, key := range []string{"version", "grpc.address"} {
		if sdk.Object(c.Containerd).Get(strings.Split(key, ".")...) != nil {
			problems.Add("containerd."+key, "is set by Keelson: remove it")
		}
	}
	return problems.Err()
}

func requireAbsolute(problems *sdk.Problems, key string, paths []string) {
	for i, p := range paths {
		if !path.IsAbs(p) {
			problems.Add(fmt.Sprint(key, ".", i), "must be an absolute path")
		}
	}
}
