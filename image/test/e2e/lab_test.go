//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/bench/plain"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// TestBootLab checks the lab itself, on nodes where Keelson is not enabled.
func TestBootLab(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		lab := scenario.NewLab(t)
		enabled, _ := osimage.EnablingLink(init, "keelson")
		options := []string{"--init", string(init), "--remove", enabled}
		node := scenario.Up(t, lab, "one", append(options, "--add", scenario.File(t, "note", "first")+":/lib/")...)
		peer := scenario.Up(t, lab, "two", options...)
		step := func(name string, part func(*testing.T, scenario.Node)) {
			scenario.Step(t, name, func(t *testing.T) { part(t, node) })
		}
		step("exec passes input and the exit code", execPassesThrough)
		step("exec passes a signal", execPassesSignals)
		step("the machine is guarded", machineIsGuarded)
		step("a cut loses unsynced writes", cutLosesUnsyncedWrites)
		step("a reboot keeps them", rebootKeepsWrites)
		step("nodes differ and share a bridge", func(t *testing.T, node scenario.Node) { nodesMeet(t, node, peer) })
		step("a pulled cable parts them", func(t *testing.T, node scenario.Node) { cableParts(t, node, peer) })
		step("options are remembered until replaced", optionsAreRemembered)
		step("a killed supervisor is recovered from", killedSupervisor)
		step("a power-off stays off", powerOffStaysOff)
		step("down leaves nothing", func(t *testing.T, _ scenario.Node) { downLeavesNothing(t, lab) })
	})
}

func execPassesThrough(t *testing.T, node scenario.Node) {
	cmd := node.Rig.Command(t.Context(), "sh", "-c", "tr a-z A-Z; exit 7")
	cmd.Stdin = strings.NewReader("hello")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || string(out) != "HELLO" {
		t.Errorf("got %q and %v, want HELLO and exit status 7", out, err)
	}
}

func execPassesSignals(t *testing.T, node scenario.Node) {
	cmd := node.Rig.Command(t.Context(), "sh", "-c", "touch /run/started; exec sleep 600")
	scenario.Must(t, cmd.Start())
	node.Await(t, "the command to start", "rm /run/started")
	scenario.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("got %v, want the exit status of a command that SIGTERM has ended", err)
	}
	wantOutput(t, node, "pgrep --count --full --exact 'sleep 600' || true", "0")
}

// machineIsGuarded only asks what is writable: a real write would do harm if a guard were missing.
func machineIsGuarded(t *testing.T, node scenario.Node) {
	const writable = `for path in /usr /proc/sys/vm /proc/sys/kernel /proc/sys/net /sys /var /opt/cni; do
		findmnt --noheadings --output=VFS-OPTIONS --target $path | tail -n 1 | grep -q ^ro || echo $path
	done | xargs`
	if got, want := node.Shell(t, writable), "/proc/sys/net /var /opt/cni"; got != want {
		t.Errorf("writable are %q, want %q", got, want)
	}
	for _, process := range []string{"1", "self"} {
		var capabilities uint64
		_, err := fmt.Sscanf(node.Shell(t, "grep CapBnd /proc/"+process+"/status"), "CapBnd: %x", &capabilities)
		const module, rawIO, clock = 1 << 16, 1 << 17, 1 << 25
		if err != nil || capabilities&(module|rawIO|clock) != 0 {
			t.Errorf("process %s may have the capabilities %x (error: %v)", process, capabilities, err)
		}
	}
	if disks := node.Shell(t, "find /dev -type b"); disks != "" {
		t.Errorf("the node sees block devices: %s", disks)
	}
}

func cutLosesUnsyncedWrites(t *testing.T, node scenario.Node) {
	node.Shell(t, "echo kept >/var/synced; sync /var/synced /var; echo lost >/var/unsynced")
	node.Cut(t)
	node.Up(t)
	if got := node.Shell(t, "cat /var/synced; cat /var/unsynced || true"); got != "kept" {
		t.Errorf("the files contain %q, want only kept", got)
	}
}

func rebootKeepsWrites(t *testing.T, node scenario.Node) {
	before := node.Shell(t, "echo kept >/etc/kubernetes/unsynced; cat /etc/machine-id /etc/kubernetes/unsynced")
	node.Reboot(t)
	if after := node.Shell(t, "cat /etc/machine-id /etc/kubernetes/unsynced"); after != before {
		t.Errorf("got %q, want %q", after, before)
	}
}

func nodesMeet(t *testing.T, node, peer scenario.Node) {
	if id := node.Shell(t, "cat /etc/machine-id"); id == peer.Shell(t, "cat /etc/machine-id") {
		t.Errorf("both nodes have the machine-id %s", id)
	}
	node.Await(t, "the peer to refuse a connection", knock(t, peer))
}

// knock returns a script that succeeds if the peer accepts or refuses. Its firewall would be silent at another port.
func knock(t *testing.T, peer scenario.Node) string {
	summary, err := peer.Rig.Summary(t.Context())
	scenario.Must(t, err)
	return fmt.Sprintf("timeout 3 bash -c ': </dev/tcp/%s/6443 && echo accepted' 2>&1 | "+
		"grep -e accepted -e 'Connection refused'", summary.Address)
}

func cableParts(t *testing.T, node, peer scenario.Node) {
	node.Unplug(t)
	wantOutput(t, node, knock(t, peer)+" || echo silence", "silence")
	node.Plug(t)
	node.Await(t, "the peer to answer again", knock(t, peer))
}

func optionsAreRemembered(t *testing.T, node scenario.Node) {
	if got := node.Shell(t, "cat /usr/lib/note"); got != "first" {
		t.Errorf("after a cut the added file contains %q, want first", got)
	}
	node.Cut(t)
	node.Up(t, "--add", scenario.File(t, "note", "second")+":/lib/")
	if got := node.Shell(t, "cat /usr/lib/note /var/synced"); got != "secondkept" {
		t.Errorf("got %q, want the new file and the old disk", got)
	}
}

func killedSupervisor(t *testing.T, node scenario.Node) {
	before := node.BootID(t)
	pids := supervisors(t, filepath.Join(node.Rig.Lab.Dir, node.Rig.Name))
	if len(pids) != 1 {
		t.Fatalf("the node's supervisors are %v, want one", pids)
	}
	supervisor, err := os.FindProcess(pids[0])
	scenario.Must(t, err)
	scenario.Must(t, supervisor.Kill())
	awaitOff(t, node)
	node.Up(t)
	if node.BootID(t) == before {
		t.Error("the node outlived its supervisor")
	}
}

func powerOffStaysOff(t *testing.T, node scenario.Node) {
	node.Await(t, "the init system to take requests", "[ -e /run/initctl ]")
	_, _ = node.Rig.Run(t.Context(), "poweroff") // which may be killed before it exits
	awaitOff(t, node)
}

func awaitOff(t *testing.T, node scenario.Node) {
	scenario.Eventually(t, "the node to be off", func(ctx context.Context) error {
		summary, err := node.Rig.Summary(ctx)
		if summary.On {
			return errors.New("it is on")
		}
		return err
	})
}

func downLeavesNothing(t *testing.T, lab rig.Lab) {
	cgroups := glob(t, lab.Dir+"/two/cgroups.json")
	if len(cgroups) != 1 {
		t.Fatal("the running node has not saved its cgroups")
	}
	made, err := os.ReadFile(cgroups[0])
	scenario.Must(t, err)
	scenario.Must(t, lab.Command(t.Context(), "down", "one", "two").Run())
	left := glob(t, lab.Dir+"/*")
	for cgroup := range strings.SplitSeq(strings.Trim(string(made), `["]`), `","`) {
		left = append(left, glob(t, cgroup)...)
	}
	for _, file := range append(glob(t, "/sys/block/loop*/loop/backing_file"), "/proc/self/mountinfo") {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), lab.Dir) {
			left = append(left, file)
		}
	}
	if pids := supervisors(t, lab.Dir+"/"); len(left) > 0 || len(pids) > 0 {
		t.Errorf("left behind: %v and the processes %v", left, pids)
	}
}

// supervisors finds the processes that run the nodes whose folders begin with dir.
func supervisors(t *testing.T, dir string) []int {
	var pids []int
	for _, file := range glob(t, "/proc/[0-9]*/cmdline") {
		if args, _ := os.ReadFile(file); strings.HasPrefix(string(args), "keelson-lab-supervisor\x00"+dir) {
			var pid int
			_, err := fmt.Sscanf(file, "/proc/%d/", &pid)
			scenario.Must(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func glob(t *testing.T, pattern string) []string {
	matches, err := filepath.Glob(pattern)
	scenario.Must(t, err)
	return matches
}

// TestBootWithoutKeelson runs the benchmark's baseline. When TestBoot fails,
// it tells a fault of Keelson's from one of the lab's or the machine's.
func TestBootWithoutKeelson(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		options, err := plain.Procedure{Init: init}.Options(t.TempDir(), 0)
		scenario.Must(t, err)
		node := scenario.Up(t, scenario.NewLab(t), "plain", options...)
		scenario.Step(t, "first boot", func(t *testing.T) { node.StartProbe(t) })
		scenario.Step(t, "reboot", func(t *testing.T) {
			node.Reboot(t)
			node.AwaitProbe(t)
			node.Run(t, "sh", "-ec", lookupFromAnyPod, "sh", "10.96.0.10")
		})
	})
}
