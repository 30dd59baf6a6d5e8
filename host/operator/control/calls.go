// Package control is the socket between "keelson run" and the operator's
// commands: JSON over HTTP, for root alone. Both ends are one program, so it
// is not a public interface.
package control

import (
	"path/filepath"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// Socket returns where the host of the device under root listens.
func Socket(root string) string { return filepath.Join("/", root, sdk.RunDir, "control.sock") }

// Call names a request that has one answer.
type Call[Request, Answer any] string

// Stream names a request whose answers keep coming.
type Stream[Request, Answer any] string

// None is a request or an answer with nothing in it.
type None struct{}

// The general calls.
const (
	Status Call[None, report.Device]   = "status"
	Watch  Stream[None, report.Device] = "watch"
	// Kubeconfig takes the life of the credential.
	Kubeconfig Call[time.Duration, []byte] = "kubeconfig"
	// Reload answers with what changed, a sentence each.
	Reload   Call[None, []string]       = "reload"
	Commands Call[None, []Command]      = "commands"
	Boots    Call[None, []boots.Boot]   = "boots"
	Config   Call[None, []config.Value] = "config"
	// Secrets answers with those of the config that runs, to take them out of logs.
	Secrets Call[None, []string] = "secrets"
	// Diff takes a component's name, or "" for all.
	Diff Call[string, []Difference] = "diff"
	// Pause and Resume answer with the components that they changed.
	Pause  Call[string, []string] = "pause"
	Resume Call[string, []string] = "resume"
	// Remove answers with the components that go, in order.
	Remove Call[Removal, []string] = "remove"
	// RemoveLeftovers is for a component that exists no more, and answers with what was kept.
	RemoveLeftovers Call[Removal, []string] = "remove-leftovers"
)

// Command describes a subcommand that a plugin adds.
type Command struct {
	Name, Usage, Summary string
}

// KeptAfterRemoval stands in a removed component's message before the objects that were kept.
const KeptAfterRemoval = "; still there: "

// Removal asks for a component to be uninstalled.
type Removal struct {
	Name       string
	DeleteData bool
	// PlanOnly changes nothing.
	PlanOnly bool
}

// Difference is what applying one component would change.
type Difference struct {
	Component string        `json:"component"`
	Changes   []kube.Change `json:"changes"`
}

// The calls that concern other nodes.
const (
	// Overrule takes the name of an absent node.
	Overrule Call[string, None] = "overrule"
	// Disrupt drains or reboots, and answers with each step.
	Disrupt   Stream[sdk.Outage, string] = "disrupt"
	AskOutage Call[sdk.Outage, None]     = "ask-outage"
	Uncordon  Call[None, None]           = "uncordon"
)

// Rebooting is the last step of a reboot, after which the host may go at any moment.
const Rebooting = "rebooting"

// The calls that take the engine down and up. Each answers with its steps.
const (
	Stop    Stream[Switch, string] = "stop"
	Restart Stream[Switch, string] = "restart"
	Start   Stream[Switch, string] = "start"
)

// AwaitRelease returns once the lock of a stop is released, or else with a sentence about it.
const AwaitRelease Call[None, []string] = "await-release"

// Switch asks for the engine to be taken down or up. Its flags are those of an outage.
type Switch struct {
	Halt
	AllowStop, Force bool
}

// Halt has the time limits of a stop.
type Halt struct {
	// Grace is the most that a workload gets to end.
	Grace time.Duration
	// HookTimeout is for each hook of a restart.
	HookTimeout time.Duration
}

// The calls about objects that stay for their data.
const (
	// Kept takes a component's name, or "" for all.
	Kept Call[string, []Leftovers] = "kept"
	// DeleteKept takes a component's name, and answers with what had to stay even so.
	DeleteKept Call[string, []string] = "delete-kept"
)

// Leftovers is what the cluster has of a component beyond its manifests.
type Leftovers struct {
	Component string
	Kept      []kube.Kept
	// Abandoned counts the other objects of a component that its plugin describes no more.
	Abandoned int
}
