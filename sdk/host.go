package sdk

import (
	"context"
	"encoding/json"
	"net/netip"

	"github.com/hashicorp/go-hclog"
)

// Host is a component's way to the device, valid for one call. Every read made
// through it during a Check or Render is noted, "not found" included, and a
// change calls them again. The services refuse writes there. A plugin writes its
// files itself, so for those the test kit and the conformance run enforce the rule.
type Host struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Log goes to the host's log, under the component's name.
	Log hclog.Logger
	// Facts describes the node, the cluster and other components.
	Facts Facts
	// Kube is the Kubernetes API.
	Kube Kube
	// Runtime is containerd.
	Runtime Containers
	// Services is the init system.
	Services Services
	// Programs runs the device's programs.
	Programs Programs
	// State keeps the plugin's values across reboots. Its components share them.
	State State
	// Watch notes what a Check reads other than through these services.
	Watch Watcher
	// Power reboots the device at once.
	Power Power
	// Downtime drains the node, and reboots it in good order.
	Downtime Downtime
	// Progress reports on an Apply that takes long.
	Progress Progress
}

// Facts is what the host and other components know.
type Facts interface {
	// Node describes this node. It fails until [Identity] has been ready.
	Node(ctx context.Context) (NodeFacts, error)
	// Cluster lists the registered nodes by name. It needs [KubernetesAPI].
	Cluster(ctx context.Context) (Members, error)
	// Output returns what a component or a capability's provider has
	// published, or [ErrNotFound].
	Output(ctx context.Context, from, key string) (string, error)
	// Contributions returns the merged JSON object; see [Contributed].
	Contributions(ctx context.Context, capability string) (json.RawMessage, error)
	// Readiness evaluates the whole device. Only a best-effort component can wait
	// for it: a required one would be waiting for itself.
	Readiness(ctx context.Context) (Readiness, error)
}

// Readiness says whether the device has proved itself.
type Readiness struct {
	// Ready means that every required component is, and under the device's
	// present config rather than the last good one. During a trial, those that
	// were broken before it began do not count.
	Ready bool
	// Reason is one sentence with the root cause of not being ready.
	Reason string
	// Failed means that waiting will not help: a required component is
	// excluded, or has failed in a way that only a change will cure.
	Failed bool
}

// Progress lets an Apply that takes long say how it is getting on.
type Progress interface {
	// Report does for an Apply what a [Status]'s Message and Progress do for a
	// Check. In any other call it does nothing.
	Report(ctx context.Context, waitingFor, token string) error
}

// NodeFacts describes this node in this boot.
type NodeFacts struct {
	// Name is the name of its Node.
	Name string
	// Address is the one at which other nodes reach it.
	Address netip.Addr
	// Interface is the network interface that has Address.
	Interface string
	// Role is the one in its config.
	Role Role
	// BootID is the kernel's, and is new in every boot.
	BootID string
}

// Member is a registered node.
type Member struct {
	// Name is the name of its Node.
	Name string
	// Role is read from its Node's labels.
	Role Role
	// Ready is its Node's Ready condition.
	Ready bool
}

// Members are the nodes of a cluster.
type Members []Member

// Size counts the nodes that carry workloads, whether or not they are up.
func (m Members) Size() int {
	size := 0
	for _, member := range m {
		if member.Role != Witness {
			size++
		}
	}
	return size
}

// Containers is what a plugin can ask of containerd.
type Containers interface {
	// Version returns containerd's version if it answers and its CRI is up.
	Version(ctx context.Context) (string, error)
	// Running lists the containers that really run on this node now, whatever
	// the API says, in a Kubernetes namespace or, given "", in all.
	Running(ctx context.Context, namespace string) ([]Container, error)
}

// Container is a running container of a pod.
type Container struct {
	// ID is as in the pod's status, without "containerd://".
	ID string
	// Name is as in the pod's spec.
	Name string
	// Pod and Namespace name the pod.
	Pod, Namespace string
	// Image is the image that it runs.
	Image string
}

// Services is the init system.
type Services interface {
	// System is "systemd" or "openrc".
	System(ctx context.Context) (string, error)
	// Status returns [ErrNotFound] for a service that the image lacks.
	Status(ctx context.Context, name string) (ServiceStatus, error)
	// Ensure has the service running, recovering it if it crashed. A non-empty
	// fingerprint identifies its configuration: a service that was started
	// under another one is restarted. That is so even if the caller was killed
	// between writing the configuration and this call. See [Fingerprint].
	Ensure(ctx context.Context, name, fingerprint string) error
	// Restart stops the service if it runs, and starts it.
	Restart(ctx context.Context, name string) error
	// Stop returns once the service has stopped. One that does not run is no error.
	Stop(ctx context.Context, name string) error
}

// ServiceStatus is what the init system says of a service.
type ServiceStatus struct {
	// Running is true once the service has started, until it ends.
	Running bool
	// State is the init system's own word: "failed", "crashed", "starting".
	State string
}

// State is a plugin's durable memory, for what cannot be observed. A key is up to 128
// lower-case letters, digits, dots and dashes, and starts with a letter or digit. A
// value is up to 4 MiB. Anything else is refused with [ErrPermanent].
type State interface {
	// Get returns [ErrNotFound] for a key that has no value.
	Get(ctx context.Context, key string) ([]byte, error)
	// Put returns once the value would survive a power cut.
	Put(ctx context.Context, key string, value []byte) error
	// Delete forgets a key. One that has no value is no error.
	Delete(ctx context.Context, key string) error
}

// Watcher notes what a Check is about to read for itself.
type Watcher interface {
	// Paths watches device paths, which need not exist yet. For a folder that
	// includes the files directly in it.
	Paths(ctx context.Context, paths ...string) error
	// Network watches links, addresses and routes.
	Network(ctx context.Context) error
	// Mounts watches the mount table.
	Mounts(ctx context.Context) error
	// Devices watches hot-plug in a kernel subsystem, such as "usb", "tty" or
	// "block", or given "" in all. Paths cannot: /sys reports no changes. Where
	// udev runs, the Check is called again once udev has set the device up.
	Devices(ctx context.Context, subsystem string) error
}

// Power restarts the device.
type Power interface {
	// Reboot records the reason for the next boot to show, then reboots. It
	// asks nobody, so it is for a node that is broken or has left its cluster.
	// Any other wants [Downtime.Reboot].
	Reboot(ctx context.Context, reason string) error
}
