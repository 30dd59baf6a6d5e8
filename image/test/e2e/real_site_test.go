//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// The control plane shares the workstation's kernel, and has no card to bridge. It stores
// replicas and runs the operators. Volumes attach, and machines run, on the worker alone.
const (
	noModules = `
[plugins.longhorn]
modules = []
services = []
[plugins.kubevirt]
modules = []
[plugins.network]
enabled = false
`
	bridgeAndISCSIFolder = `[Service]
ExecStartPre=-ip link add enbr0 up type bridge
ExecStartPre=-ip link add port0 master enbr0 up type veth peer name port1
ExecStartPre=-ip link set port1 up
ExecStartPre=-mount -t tmpfs tmpfs /etc/iscsi
`
	// These probes would take a third of an emulated node. Only 1.12 has settings, and only for one of them.
	calmEngineProbes = `for set in $(kubectl --namespace=longhorn-system get daemonsets \
		--selector=longhorn.io/component=engine-image --output=name); do
		kubectl --namespace=longhorn-system patch $set --patch='{"spec": {"template": {"spec": {"containers":
			[{"name": "'${set#*/}'", "readinessProbe": {"periodSeconds": 60, "timeoutSeconds": 60},
				"livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60}}]}}}}'
	done`
)

// realSite is the example board for virtual machines, on the real add-ons: a control
// plane in namespaces, and a worker that is the built disk under QEMU.
type realSite struct {
	lab           rig.Lab
	plan          fixture.Folder
	guest         []string
	admin, worker scenario.Node
}

// realBoard copies a board to a folder of its own, where it takes its container
// images from IMAGES and has these files of testdata/real as drop-ins.
func realBoard(t *testing.T, board string, dropIns ...string) string {
	t.Helper()
	archives := fmt.Sprintf("\n[build.images]\narchives = [%q]\n", scenario.RealImages(t))
	dir := t.TempDir()
	scenario.Must(t, os.CopyFS(dir, os.DirFS(filepath.Dir(board))))
	write := func(name, source, more string) string {
		text, err := os.ReadFile(source)
		scenario.Must(t, err)
		file, err := fixture.Folder(dir).Write(name, string(text)+more)
		scenario.Must(t, err)
		return file
	}
	for _, name := range dropIns {
		write("config.d/"+name, "testdata/real/"+name, "")
	}
	return write(filepath.Base(board), board, archives)
}

func machinesBoard(t *testing.T, dropIns ...string) string {
	t.Helper()
	return realBoard(t, "../../boards/vm-host.toml", append(dropIns, "machines.toml")...)
}

// newRealSite boots the control plane.
func newRealSite(t *testing.T, board string) *realSite {
	t.Helper()
	s := &realSite{lab: scenario.NewLab(t), plan: fixture.Folder(t.TempDir())}
	var err error
	s.guest, err = s.plan.Guest(t.Context())
	scenario.Must(t, err)
	scenario.Must(t, s.plan.PlanSiteAt(t.Context(), firstAddress+":6443", "a=control-plane", "x=worker"))
	s.admin = scenario.Up(t, s.lab, "a", slices.Concat(s.guest, s.plan.DropIn("a"), []string{
		"--config", board,
		"--add", scenario.File(t, "shared-kernel.toml", noModules) + ":/etc/keelson/config.d/",
		"--add", scenario.File(t, "lab.conf", bridgeAndISCSIFolder) + ":/etc/systemd/system/keelson.service.d/",
	})...)
	s.admin.Await(t, "the founder to go ahead of its worker", "keelson cluster found --yes")
	awaitReady(t, s.admin)
	return s
}

func (s *realSite) addWorker(t *testing.T, board string) {
	t.Helper()
	s.admin.Shell(t, calmEngineProbes)
	s.worker = scenario.Up(t, s.lab, "x", slices.Concat(s.guest, s.plan.DropIn("x"), []string{
		"--qemu", "--config", board,
		// The lab has no DHCP server.
		"--add", scenario.File(t, "lan.toml", staticLink("bridge.enbr0", "10.77.0.11/24", "10.77.0.1")) + ":" + networkDropIn,
		// Multus, which containerd runs, gives the API 2.5 s to answer.
		"--add", scenario.File(t, "lab.conf", "[Service]\nCPUWeight=400\n") + ":/etc/systemd/system/containerd.service.d/",
	})...)
	awaitReady(t, s.worker)
}

// create makes the objects of a YAML text. It does not retry: the node has said that it is ready.
func (s *realSite) create(t *testing.T, objects string) {
	t.Helper()
	s.admin.Run(t, "sh", "-ec", `printf %s "$1" | kubectl create --filename=-`, "sh", objects)
}

// await is [scenario.Node.Await] at the pace of emulation.
func await(t *testing.T, node scenario.Node, what, script string) (out string) {
	t.Helper()
	scenario.Patiently(t, what, func(ctx context.Context) (err error) {
		out, err = node.Rig.Run(ctx, "sh", "-ec", script)
		return err
	})
	return strings.TrimSpace(out)
}

// awaitValue waits until a script prints what is wanted.
func awaitValue(t *testing.T, node scenario.Node, script, want string) {
	t.Helper()
	scenario.Patiently(t, fmt.Sprintf("%q from %s", want, script), func(ctx context.Context) error {
		out, err := node.Rig.Run(ctx, "sh", "-ec", script)
		if got := strings.TrimSpace(out); err == nil && got != want {
			return fmt.Errorf("it printed %q", got)
		}
		return err
	})
}

func awaitReady(t *testing.T, node scenario.Node) {
	t.Helper()
	await(t, node, node.Rig.Name+" to be ready", "keelson wait --timeout 1m")
	logSincePowerOn(t, node, "is ready")
}

func logSincePowerOn(t *testing.T, node scenario.Node, event string) {
	t.Helper()
	summary, err := node.Rig.Summary(t.Context())
	scenario.Must(t, err)
	t.Logf("%s after power-on: %s %s", time.Since(summary.Booted).Round(time.Second), node.Rig.Name, event)
}
