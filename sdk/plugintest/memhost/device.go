// Package memhost is a device in memory: every service of [sdk.Host], with
// setters to arrange it and a log of what changed. Only its files are real.
// Tests use it through package plugintest. It is safe for concurrent use.
//
// It passes the same contract test as the real host. It has no schemas, though: it
// takes objects of any kind, in namespaces that do not exist, and sets no defaults.
package memhost

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
)

// Device starts out as a healthy single node with nothing installed.
type Device struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Facts is what the plugin learns of the node and of other components.
	Facts *Facts
	// Kube is the Kubernetes API.
	Kube *Kube
	// Runtime is containerd.
	Runtime *Runtime
	// Services is the init system.
	Services *Services
	// Programs are the device's programs.
	Programs *Programs
	// State is the plugin's durable state.
	State *State

	core *core
}

// New returns a device whose files are under root.
func New(root string) *Device {
	c := &core{failures: map[string]error{}}
	return &Device{
		Root: root, core: c,
		Facts: newFacts(c), Kube: newKube(c), Services: newServices(c),
		Programs: &Programs{core: c, fakes: map[string]FakeProgram{}},
		Runtime:  &Runtime{core: c, version: "v2.0.0"},
		State:    &State{core: c, values: map[string][]byte{}},
	}
}

// DefaultBoard returns the board of an empty config.
func DefaultBoard() sdk.Board {
	return sdk.Board{
		Node: sdk.NodeConfig{Role: sdk.ControlPlane},
		Cluster: sdk.ClusterConfig{
			Engine: "kubeadm", Domain: "cluster.local",
			PodSubnet: netip.MustParsePrefix("10.244.0.0/16"), ServiceSubnet: netip.MustParsePrefix("10.96.0.0/12"),
		},
		Images: sdk.ImagesConfig{Snapshotter: "overlayfs"},
	}
}

// Host returns the device as a component's call is given it.
func (d *Device) Host() *sdk.Host {
	return &sdk.Host{
		Root: d.Root, Log: hclog.NewNullLogger(),
		Facts: d.Facts, Kube: d.Kube, Runtime: d.Runtime, Services: d.Services, Programs: d.Programs, State: d.State,
		Watch: watcher{d}, Power: power{d.core}, Downtime: downtime{d.core}, Progress: progress{d.core},
	}
}

// Fail has a method, such as "Kube.Get", or all methods of a service, such as
// "Kube", return err. A nil err makes it work again.
func (d *Device) Fail(method string, err error) {
	defer d.core.lock()()
	d.core.failures[method] = err
}

// Writes returns what has changed since it was last called, in order. A write
// that changed nothing is not listed, nor is what a setter did. The entries are
//
//	start NAME, restart NAME, stop NAME            services
//	apply REF, patch REF, delete REF, evict REF    objects, by [sdk.Ref.String]
//	METHOD PATH                                    Kube.Do, other than GET
//	run NAME ARGS                                  Programs.Run
//	put state KEY, delete state KEY
//	write PATH, remove PATH                        see [Device.TrackFiles]
//	reboot: REASON, drain for ACTION: REASON, uncordon
//	reboot for ACTION: REASON, abandon the drain
func (d *Device) Writes() []string {
	defer d.core.lock()()
	writes := d.core.writes
	d.core.writes = nil
	return writes
}

// Watched returns what has been given to Host.Watch: device paths, "network",
// "mounts" and "devices:SUBSYSTEM".
func (d *Device) Watched() []string {
	defer d.core.lock()()
	return slices.Clone(d.core.watched)
}

// WaitingFor returns what was last given to Host.Progress.
func (d *Device) WaitingFor() string {
	defer d.core.lock()()
	return d.core.waitingFor
}

type progress struct{ core *core }

func (p progress) Report(ctx context.Context, waitingFor, _ string) error {
	return p.core.do(ctx, "Progress.Report", func() error {
		if readsOf(ctx) == nil { // it does nothing in a Check
			p.core.waitingFor = waitingFor
		}
		return nil
	})
}
