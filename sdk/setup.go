package sdk

import (
	"encoding/json"
	"net/netip"
	"path/filepath"
	"slices"
)

// Setup is all that a plugin may base its description on.
type Setup struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Config is the plugin's own table as a JSON object, without the keys
	// that the host keeps for itself, such as "enabled".
	Config json.RawMessage
	// Board contains the tables that all plugins share.
	Board Board
	// Installed names every plugin in the plugin folder, enabled or not.
	Installed []string

	watched []string
}

// Path returns where a device path is found under Root.
func (s *Setup) Path(path string) string { return filepath.Join("/", s.Root, path) }

// Watch has the host ask for a new description when a device path changes. For
// a folder that includes the files directly in it. Call it before reading.
func (s *Setup) Watch(path string) {
	if !slices.Contains(s.watched, path) {
		s.watched = append(s.watched, path)
	}
}

// Watched returns the paths given to [Setup.Watch].
func (s *Setup) Watched() []string { return slices.Clone(s.watched) }

// Board is the shared part of the config, already validated by the host.
type Board struct {
	// Node is the [node] table.
	Node NodeConfig
	// Cluster is the [cluster] table.
	Cluster ClusterConfig
	// Images is the [images] table.
	Images ImagesConfig
}

// NodeConfig is the [node] table.
type NodeConfig struct {
	// Name may contain {mac} and {serial}, and is empty for "the hostname".
	// [Facts.Node] has the name that came of it.
	Name string
	// Role is what the node does in its cluster.
	Role Role
	// Interface is empty for "the default route's".
	Interface string
	// Labels and Annotations are put on the Node.
	Labels, Annotations map[string]string
	// Taints are put on the Node.
	Taints []Taint
}

// Taint is a Kubernetes taint.
type Taint struct {
	// Key is what a toleration matches.
	Key string `json:"key"`
	// Value may be empty.
	Value string `json:"value,omitempty"`
	// Effect is "NoSchedule", "PreferNoSchedule" or "NoExecute".
	Effect string `json:"effect"`
}

// ID is what Kubernetes tells taints apart by: "key:effect".
func (t Taint) ID() string { return t.Key + ":" + t.Effect }

// ClusterConfig is the [cluster] table.
type ClusterConfig struct {
	// Engine names the plugin that provides [KubernetesAPI].
	Engine string
	// PodSubnet contains the addresses of all nodes' pods.
	PodSubnet netip.Prefix
	// ServiceSubnet contains the Services' cluster IPs.
	ServiceSubnet netip.Prefix
	// Domain is the cluster's DNS domain: "cluster.local".
	Domain string
	// Endpoint is the API's stable HOST:PORT, or empty if the board sets none.
	Endpoint string
	// SecondaryPodSubnet and SecondaryServiceSubnet are those of the other IP family in a dual-stack cluster, and
	// otherwise not valid. See [ClusterConfig.PodSubnets].
	SecondaryPodSubnet, SecondaryServiceSubnet netip.Prefix
}

// APIAddress is the address of the API server's own Service.
func (c ClusterConfig) APIAddress() netip.Addr { return c.serviceAddress(1) }

// DNSAddress is the address of the cluster's DNS Service.
func (c ClusterConfig) DNSAddress() netip.Addr { return c.serviceAddress(10) }

func (c ClusterConfig) serviceAddress(offset int) netip.Addr {
	address := c.ServiceSubnet.Masked().Addr()
	for range offset {
		address = address.Next()
	}
	return address
}

// ImagesConfig is the [images] table.
type ImagesConfig struct {
	// Pull lets the kubelet fetch images that the device does not carry.
	Pull bool
	// Snapshotter is the containerd snapshotter that images are unpacked for.
	Snapshotter string
}

// Role is what a node does in its cluster.
type Role string

// RoleLabel is the Node label whose value is the node's [Role].
const RoleLabel = "keelson.dev/role"

// The roles.
const (
	// ControlPlane nodes run the API server, and workloads.
	ControlPlane Role = "control-plane"
	// Worker nodes run only workloads.
	Worker Role = "worker"
	// Witness nodes vote in the datastore, and run no workloads.
	Witness Role = "witness"
)
