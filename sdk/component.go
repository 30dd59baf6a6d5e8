package sdk

import (
	"context"
	"time"
)

// Component is one node of the device's graph. Only Name is required.
//
// Once all it needs is ready, the host loads Modules, imports Images, calls
// Apply, starts Services and applies the objects, in that order. The component
// is ready when the services run, the objects are in place and ready, and
// ReadyWhen and Check agree.
//
// Calls for one component never overlap, except Guard, Stop and Commands, which
// may come at any time. Calls for different components do.
type Component struct {
	// Name is unique on the device: lower-case letters, digits and dashes.
	Name string
	// Provides lists capabilities that others may name in place of Name. A
	// capability with several providers is ready when all of them are.
	Provides []string
	// Needs lists components or capabilities that must be ready first. A
	// required component cannot need a best-effort one. A component with
	// objects needs [KubernetesAPI] without saying so.
	Needs []string
	// After is like Needs, but what is absent or not applicable is ignored.
	After []string
	// Before makes others wait for this component, if they are there. A
	// best-effort component delays them by at most its Stall.
	Before []string

	// Scope says whether every node applies the component or one for all.
	Scope Scope
	// Roles limits the component to nodes in these roles. Empty means all.
	Roles []Role
	// NotApplicable, if set, says why this device has no use for the
	// component: "no SR-IOV network card". Whatever needs it is left out too.
	NotApplicable string
	// Invalid, if set, says what is wrong with the component's own files. It
	// is not applied, nothing of it is pruned, and "keelson validate" fails.
	Invalid string
	// BestEffort keeps the component from blocking the device's readiness.
	BestEffort bool

	// Stall is the longest time without progress, and Ceiling the longest time
	// in all, before the host tries again. Zero takes the host's default.
	Stall, Ceiling time.Duration

	// Modules lists kernel modules to load.
	Modules []string
	// Images lists the container images that must be on the node. It has to be
	// complete: the image builder gathers no others. A component with images
	// needs [Runtime] without saying so.
	Images []string
	// Services lists services of the init system to keep running.
	Services []string
	// Objects are kept applied as one set: what leaves it is pruned. The host
	// also derives edges from them, such as a CRD before its resources.
	Objects []Object
	// ReadyWhen adds to the readiness that the objects have by their kind.
	ReadyWhen []Condition
	// Contributions are settings for the provider of a capability.
	Contributions []Contribution
	// Reads lists the API rules that Check needs on a worker.
	Reads []Rule
	// Requires is what else the OS image must have for the component to work.
	Requires Requirements

	// Apply brings the device to the wanted state. It runs once per boot, when the
	// component's inputs change and when readiness is lost, so it must be idempotent
	// and safe to kill at any instruction. It does not wait for readiness.
	Apply func(ctx context.Context, host *Host) error
	// Render replaces Objects where they depend on the running device, such as
	// on its address. It changes nothing, and is called again when what it
	// read changes. Objects should still list a likely set, for derived edges.
	Render func(ctx context.Context, host *Host) ([]Object, error)
	// Check looks at the real thing, changes nothing and returns promptly. An
	// error means that its state is unknown, and triggers no repair.
	Check func(ctx context.Context, host *Host) (Status, error)
	// Stop shuts the component down, after its dependents: when "keelson reboot"
	// has drained the node, and at the end of a removal.
	Stop func(ctx context.Context, host *Host) error
	// Remove uninstalls the component, after its dependents and before the
	// host deletes its objects. It is called until it reports [Ready].
	Remove func(ctx context.Context, host *Host, removal Removal) (Status, error)
	// Guard is asked before the node is disrupted. Nil allows it; an error is
	// the reason to refuse.
	Guard func(ctx context.Context, host *Host, disruption Disruption) error
	// Commands are subcommands that appear under "keelson".
	Commands []Command
}

// Scope says who applies a component.
type Scope int

// The scopes.
const (
	// NodeScope components are applied by every node.
	NodeScope Scope = iota
	// ClusterScope components are applied by one node and checked by all.
	ClusterScope
)

// Rule grants read access to API resources, as in an RBAC role.
type Rule struct {
	// APIGroups names the resources' groups; "" is the core group.
	APIGroups []string
	// Resources are plural and lower-case: "configmaps".
	Resources []string
}

// Removal is a request to uninstall.
type Removal struct {
	// DeleteData allows destroying volumes, machines and the like.
	DeleteData bool
	// DryRun only asks whether the removal may start: an error refuses it.
	DryRun bool
}

// Disruption is what a Guard is asked about.
type Disruption struct {
	// Action is what is about to be done to the node.
	Action Action
	// ClusterSize counts the registered nodes that carry workloads.
	ClusterSize int
	// AllowStop says that workloads which cannot move may be stopped.
	AllowStop bool
}

// Action is a way of disrupting a node.
type Action string

// The actions.
const (
	Drain   Action = "drain"
	Reboot  Action = "reboot"
	Upgrade Action = "upgrade"
	// Stop is "keelson stop" or "restart": the node's pods end where they are, and
	// none is moved first. Guards are asked about it; an [Outage] cannot have it.
	Stop Action = "stop"
)

// Requirements is what a component needs of the OS image, besides its Modules
// and Services. "keelson doctor" and "keelson-image check" read it; a boot does not.
type Requirements struct {
	// Programs are names on the usual PATH, or absolute paths. Here and in
	// KernelOptions, "a|b" means that either will do.
	Programs []string
	// KernelOptions, such as "CONFIG_VETH", must be built in or be modules.
	KernelOptions []string
	// Writable folders must be writable and, unless under /run, survive a reboot.
	Writable []string
	// Disabled services must not be started by the init system at boot.
	Disabled []string
	// ServiceConfigs maps a service to a file that the component writes for it.
	// The service's definition must name that file, as a distribution's may not.
	ServiceConfigs map[string]string
}
