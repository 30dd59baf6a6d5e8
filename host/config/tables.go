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
	Node       nodeTable            `toml:"node" doc:"This device."`
	Cluster    clusterTable         `toml:"cluster" doc:"What all nodes of a cluster must agree on."`
	Images     imagesTable          `toml:"images" doc:"Container images."`
	Log        logTable             `toml:"log" doc:"Keelson's own log."`
	Metrics    metricsTable         `toml:"metrics" doc:"Prometheus metrics."`
	Plugins    map[string]hostKeys  `toml:"plugins" doc:"A plugin runs when it has a table here."`
	Components map[string]Component `toml:"components" doc:"Time limits of single components."`
	Build      map[string]any       `toml:"build" doc:"How keelson-image builds this board. The device ignores it."`
}

type nodeTable struct {
	Name        string            `toml:"name" doc:"The node's name, which may hold {mac} and {serial}. Empty means the hostname."`
	Role        sdk.Role          `toml:"role" enum:"control-plane,worker,witness" doc:"What the node does in its cluster."`
	Interface   string            `toml:"interface" doc:"The network interface whose address the node takes. Empty means the default route's."`
	DropInLabel string            `toml:"drop_in_label" doc:"The label of a partition or USB stick to take this device's drop-in from. Empty means none."`
	Labels      map[string]string `toml:"labels" doc:"Labels of the Node."`
	Annotations map[string]string `toml:"annotations" doc:"Annotations of the Node."`
	Taints      []taint           `toml:"taints" doc:"Taints of the Node, each KEY=VALUE:EFFECT or KEY:EFFECT."`
}

type clusterTable struct {
	Engine        string       `toml:"engine" doc:"The plugin that provides kubernetes-api. Naming it enables it."`
	PodSubnet     netip.Prefix `toml:"pod_subnet" doc:"The addresses of pods."`
	ServiceSubnet netip.Prefix `toml:"service_subnet" doc:"The addresses of Services."`
	Domain        string       `toml:"domain" doc:"The cluster's DNS domain."`
	Endpoint      string       `toml:"endpoint" doc:"The API's stable HOST:PORT."`
}

type imagesTable struct {
	Pull        bool   `toml:"pull" doc:"Whether the kubelet may pull images that the device does not carry."`
	Snapshotter string `toml:"snapshotter" doc:"The containerd snapshotter that images are unpacked for."`
}

type logTable struct {
	Level string `toml:"level" enum:"trace,debug,info,warn,error" doc:"The least severe messages that are logged."`
}

type metricsTable struct {
	Listen string `toml:"listen" doc:"The HOST:PORT to serve metrics on. Empty means none."`
}

// hostKeys are the keys of a plugin's table that the plugin never sees.
type hostKeys struct {
	Enabled     bool          `toml:"enabled" doc:"False stops managing the plugin's components, and uninstalls nothing."`
	Required    bool          `toml:"required" doc:"False keeps the plugin from holding back the device's readiness."`
	SHA256      string        `toml:"sha256" doc:"The digest that the plugin's executable must have."`
	MemoryLimit settings.Size `toml:"memory_limit" doc:"The most memory that the plugin's process may use, such as 256MiB."`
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
			PodSubnet:     netip.MustParsePrefix("10.244.0.0/16"),
			ServiceSubnet: netip.MustParsePrefix("10.96.0.0/12"),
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
		Cluster: sdk.ClusterConfig(t.Cluster),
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
