// Package memhost is a device in memory: every service of [sdk.Host], with
// setters to arrange it and a log of what changed. Only its files are real.
// Tests use it through package plugintest. It is safe for concurrent use.
package memhost

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
)

// Device starts out as a healthy single node with nothing installed.
type Device struct {
	// Root is the folder that stands for the device's "/".
	Root     string
	Facts    *Facts
	Kube     *Kube
	Runtime  *Runtime
	Services *Services
	Programs *Programs
	State    *State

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
		Watch: watcher{d.core}, Power: power{d.core}, Downtime: downtime{d.core}, Progress: progress{d.core},
	}
}

// Fail has a method, such as "Kube.Get", or all methods of a service, such as
// "Kube", return err. A nil err mends it.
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

// core is what the services share. Its lock guards their fields too.
type core struct {
	mu         sync.Mutex
	failures   map[string]error
	writes     []string
	watched    []string
	observe    Observer
	waitingFor string
}

func (c *core) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// attempt runs a method's body under the lock, unless the method is to fail.
func (c *core) attempt(ctx context.Context, method string, body func() error) error {
	defer c.lock()()
	service, _, _ := strings.Cut(method, ".")
	for _, err := range []error{ctx.Err(), c.failures[method], c.failures[service]} {
		if err != nil {
			return err
		}
	}
	return body()
}

// ask is do for a method that has a result.
func ask[T any](ctx context.Context, c *core, method string, body func() (T, error)) (result T, err error) {
	err = c.do(ctx, method, func() (err error) {
		result, err = body()
		return err
	})
	return result, err
}

func (c *core) wrote(format string, args ...any) {
	c.writes = append(c.writes, fmt.Sprintf(format, args...))
}

type watcher struct{ core *core }

func (w watcher) Paths(ctx context.Context, paths ...string) error {
	return w.note(ctx, "Watch.Paths", paths...)
}

func (w watcher) Network(ctx context.Context) error { return w.note(ctx, "Watch.Network", "network") }

func (w watcher) Mounts(ctx context.Context) error { return w.note(ctx, "Watch.Mounts", "mounts") }

func (w watcher) Devices(ctx context.Context, subsystem string) error {
	return w.note(ctx, "Watch.Devices", "devices:"+subsystem)
}

func (w watcher) note(ctx context.Context, method string, subjects ...string) error {
	return w.core.do(ctx, method, func() error {
		for _, subject := range subjects {
			if !slices.Contains(w.core.watched, subject) {
				w.core.watched = append(w.core.watched, subject)
			}
		}
		return nil
	})
}

type power struct{ core *core }

func (p power) Reboot(ctx context.Context, reason string) error {
	return p.core.do(ctx, "Power.Reboot", func() error {
		p.core.wrote("reboot: %s", reason)
		return nil
	})
}

// WaitingFor returns what was last given to Host.Progress.
func (d *Device) WaitingFor() string {
	defer d.core.lock()()
	return d.core.waitingFor
}

type progress struct{ core *core }

func (p progress) Report(ctx context.Context, waitingFor, _ string) error {
	return p.core.do(ctx, "Progress.Report", func() error {
		p.core.waitingFor = waitingFor
		return nil
	})
}
