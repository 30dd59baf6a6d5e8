package config

import (
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

const (
	pluginsTable    = "plugins"
	componentsTable = "components"
)

// tables is the config as it is written, less the plugins' own keys.
type tables struct {
	Node       nodeTable            `toml:"node" doc:"This device's name, role and network interface, and its Node's labels, annotations and taints."`
	Cluster    clusterTable         `toml:"cluster" doc:"Settings that must be the same on all nodes of a cluster."`
	Images     imagesTable          `toml:"images" doc:"How container images get onto the node."`
	Log        logTable             `toml:"log" doc:"Keelson's own log."`
	Metrics    metricsTable         `toml:"metrics" doc:"Prometheus metrics."`
	Plugins    map[string]hostKeys  `toml:"plugins" doc:"A table for each plugin to run. The plugins node and manifests, the engine, and with an engine local-storage and failover, run without one."`
	Components map[string]Component `toml:"components" doc:"A table for each component whose time limits differ on this board."`
	Build      map[string]any       `toml:"build" doc:"How keelson-image builds this board. The device ignores it."`
}

type nodeTable struct {
	Name        string            `toml:"name" doc:"The node's name: a lower-case DNS name of at most 63 characters, in which {mac} and {serial} are replaced by the device's MAC address and serial number. Empty means the hostname. The name of the first boot is kept."`
	Role        sdk.Role          `toml:"role" enum:"control-plane,worker,witness" doc:"What the node does in its cluster. A witness runs etcd and the API but no workloads, so that a site with two control planes survives the loss of one."`
	Interface   string            `toml:"interface" doc:"The network interface whose address the node uses. Empty means the interface of the default route."`
	DropInLabel string            `toml:"drop_in_label" doc:"The label of a partition or USB stick from which to read this device's signed drop-in. Empty means that none is read."`
	Labels      map[string]string `toml:"labels" doc:"Labels to set on the Node. Put quotes around a key that contains a dot or a slash."`
	Annotations map[string]string `toml:"annotations" doc:"Annotations to set on the Node. Put quotes around a key that contains a dot or a slash."`
	Taints      []taint           `toml:"taints" doc:"Taints to set on the Node, each KEY=VALUE:EFFECT or KEY:EFFECT."`
}

type clusterTable struct {
	Engine        string  `toml:"engine" doc:"The plugin that runs Kubernetes: kubeadm, k3s, assets, or a vendor's that provides kubernetes-api. Naming it enables it. Empty means no Kubernetes."`
	PodSubnet     subnets `toml:"pod_subnet" doc:"The subnet that pods get their addresses from or, for dual stack, one of each IP family with a comma between them. It cannot be changed once the cluster exists."`
	ServiceSubnet subnets `toml:"service_subnet" doc:"The subnet that Services get their addresses from, or two for dual stack, in the same IP families and order as pod_subnet. The API takes the first address and DNS the tenth. It cannot be changed once the cluster exists."`
	Domain        string  `toml:"domain" doc:"The cluster's DNS domain. It cannot be changed once the cluster exists."`
	Endpoint      string  `toml:"endpoint" doc:"The HOST:PORT at which all nodes reach the Kubernetes API, such as a virtual IP address. A single node needs none."`
}

type imagesTable struct {
	Pull        bool   `toml:"pull" doc:"Whether the kubelet may pull a container image from a registry if the device does not have it."`
	Snapshotter string `toml:"snapshotter" doc:"The containerd snapshotter that images are unpacked for."`
}

type logTable struct {
	Level string `toml:"level" enum:"trace,debug,info,warn,error" doc:"The lowest severity that is logged."`
}

type metricsTable struct {
	Listen string `toml:"listen" doc:"The HOST:PORT on which to serve /metrics, such as 127.0.0.1:9100. Empty turns metrics off."`
}

// hostKeys are the keys of a plugin's table that the plugin never sees.
type hostKeys struct {
	Enabled     bool          `toml:"enabled" doc:"Whether the plugin runs. With false, its components are no longer managed, but nothing is uninstalled."`
	Required    bool          `toml:"required" doc:"Whether the device is ready only when the plugin's components are. With false, they are best-effort."`
	SHA256      string        `toml:"sha256" doc:"The SHA-256 checksum that the plugin's executable must have, or it is not started. Empty means that it is not checked."`
	MemoryLimit settings.Size `toml:"memory_limit" doc:"The most memory that the plugin's process may use before it is killed and restarted: at least 16MiB, or 0B for no limit."`
}

func hostKeyNames() []string { return []string{"enabled", "required", "sha256", "memory_limit"} }

func isHostKey(key string) bool { return slices.Contains(hostKeyNames(), key) }

func defaultHostKeys() hostKeys {
	return hostKeys{Enabled: true, Required: true, MemoryLimit: 512 * settings.MiB}
}

// defaultPlugins run without a table, as does the engine.
func defaultPlugins() []string { return []string{"node", "manifests"} }

func defaultTables() tables {
	return tables{
		Node: nodeTable{Role: sdk.ControlPlane},
		Cluster: clusterTable{
			Engine:        "kubeadm",
			PodSubnet:     subnets{primary: netip.MustParsePrefix("10.244.0.0/16")},
			ServiceSubnet: subnets{primary: netip.MustParsePrefix("10.96.0.0/12")},
			Domain:        "cluster.local",
		},
		Images: imagesTable{Snapshotter: "overlayfs"},
		Log:    logTable{Level: "info"},
	}
}

// publish fills in a config's exported fields.
func (t tables) publish(c *Config) {
	c.Board = sdk.Board{
		Node: sdk.NodeConfig{
			Name: t.Node.Name, Role: t.Node.Role, Interface: t.Node.Interface,
			Labels: t.Node.Labels, Annotations: t.Node.Annotations,
		},
		Cluster: t.Cluster.published(),
		Images:  sdk.ImagesConfig(t.Images),
	}
	for _, parsed := range t.Node.Taints {
		c.Board.Node.Taints = append(c.Board.Node.Taints, sdk.Taint(parsed))
	}
	c.Plugins = map[string]Plugin{}
	for name, keys := range t.Plugins {
		c.Plugins[name] = Plugin{
			Enabled: keys.Enabled, Required: keys.Required,
			SHA256: strings.ToLower(keys.SHA256), MemoryLimit: int64(keys.MemoryLimit),
		}
	}
	c.Build, c.DropInLabel = t.Build, t.Node.DropInLabel
	c.Components, c.LogLevel, c.MetricsListen = t.Components, t.Log.Level, t.Metrics.Listen
}
