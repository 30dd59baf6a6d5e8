//go:build e2e

package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
)

const (
	vendorPlugins = "/usr/libexec/keelson/plugins/"
	// The lab has no card, so a folder stands for the PCI bus and runc for the vendor's runtime.
	vendorBoard = `
[plugins.accelerator]
bus = "/usr/share/pci"
modules = []
runtime = "/usr/bin/runc"

[plugins.recorder]

[plugins.broken]
required = false
`
	acceleratedPod = `kubectl run accelerated --image=keelson.dev/lab/probe:1 ` +
		`--overrides='{"spec":{"runtimeClassName":"accelerator"}}' -- sleep`
)

// TestVendor adds plugins that were built apart from Keelson to an image of bin/ as it is.
func TestVendor(t *testing.T) {
	lab := scenario.NewLab(t)
	module, examples := filepath.Join(t.TempDir(), "acme"), t.TempDir()
	onWorkstation(t, "../../../bin/keelson-image", "plugin", "new", module)
	onWorkstation(t, "make", "-C", module)
	onWorkstation(t, "go", "build", "-ldflags=-s -w", "-o", examples, "../../../sdk/examples/...")
	broken := scenario.File(t, "broken", "#!/bin/sh\necho no licence >&2\nexit 3\n")
	scenario.Must(t, os.Chmod(broken, 0o755))

	node := scenario.Up(t, lab, "vendor", "--config", scenario.File(t, "board.toml", vendorBoard),
		"--add", module+"/dist:/",
		"--add", examples+"/accelerator:"+vendorPlugins, "--add", examples+"/recorder:"+vendorPlugins,
		"--add", broken+":"+vendorPlugins,
		"--add", scenario.File(t, "vendor", "0x1234\n")+":/usr/share/pci/card/",
		"--add", scenario.File(t, "device", "0x00ac\n")+":/usr/share/pci/card/")
	step := func(name string, part func(*testing.T, scenario.Node)) {
		scenario.Step(t, name, func(t *testing.T) { part(t, node) })
	}
	step("a broken best-effort plugin does not block the boot", bootsPastABrokenPlugin)
	step("the scaffold is in the graph and ready", scaffoldIsReady)
	step("the handler reaches containerd", handlerReachesContainerd)
	step("a plugin's command runs", pluginCommandRuns)
	step("plugins are listed", pluginsAreListed)
	step("reload restarts only what changed", reloadRestartsWhatChanged)
	step("an invalid config is refused", invalidConfigIsRefused)
}

func onWorkstation(t *testing.T, program string, args ...string) {
	if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func bootsPastABrokenPlugin(t *testing.T, node scenario.Node) {
	node.Wait(t)
	wantIn(t, node.Run(t, "keelson", "status"), "broken", "no licence")
}

func scaffoldIsReady(t *testing.T, node scenario.Node) {
	node.Wait(t, "acme")
	node.Shell(t, "systemctl is-active acme; kubectl rollout status --namespace=kube-system daemonset/acme")
	wantIn(t, node.Shell(t, `keelson graph --json | jq -c '.components[] | select(.name == "acme") | .edges'`),
		sdk.PodNetwork)
	wantOrder(t, node, "node-ready", "acme")
}

// wantOrder compares when one component was ready with when the other was started.
func wantOrder(t *testing.T, node scenario.Node, first, second string) {
	const times = `.components | INDEX(.name) | [.[$first].readyAt, .[$second].startedAt] | [all, .[0] <= .[1], .]`
	got := node.Shell(t, "keelson status --json | jq -c --arg first "+first+" --arg second "+second+" '"+times+"'")
	if !strings.HasPrefix(got, "[true,true,") {
		t.Errorf("%s did not come before %s: %s", first, second, got)
	}
}

func handlerReachesContainerd(t *testing.T, node scenario.Node) {
	wantOrder(t, node, "accelerator", "kubelet")
	node.Await(t, "the pod to be accepted", acceleratedPod)
	// containerd refuses a pod whose handler it does not have.
	node.Run(t, "kubectl", "wait", "--for=condition=Ready", "--timeout=2m", "pod/accelerated")
}

func pluginCommandRuns(t *testing.T, node scenario.Node) {
	node.Wait(t, "recorder")
	wantIn(t, node.Run(t, "keelson", "--help"), "recording")
	wantIn(t, node.Shell(t, "keelson recording start 'night shift'; keelson recording show"), "night shift")
	wantIn(t, node.Shell(t, "keelson recording 2>&1 || echo exit $?"), "usage: keelson recording", "exit 1")
}

func pluginsAreListed(t *testing.T, node scenario.Node) {
	wantIn(t, node.Shell(t, "keelson plugins | grep ^acme"), "0.1.0",
		node.Run(t, "sha256sum", vendorPlugins+"acme")[:12], "MiB", "running")
	wantIn(t, node.Shell(t, "keelson plugins | grep ^broken"), "no licence")
}

func setDeviceConfig(t *testing.T, node scenario.Node, config string) {
	node.Run(t, "sh", "-ec", `mkdir -p "$1"; printf '%s\n' "$2" >"$1/vendor.toml"`, "sh", sdk.StateDir+"/config.d", config)
}

// processes returns the host's and its working plugins' process numbers. A stateless plugin's comes and goes.
func processes(status scenario.Status) map[string]int {
	pids := map[string]int{"keelson": status.PID}
	for _, plugin := range status.Plugins {
		if plugin.Name != "broken" && !plugin.Stateless {
			pids[plugin.Name] = plugin.PID
		}
	}
	return pids
}

func wantRestarted(t *testing.T, before, after map[string]int, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool {
		return before[name] == after[name]
	})
	if !slices.Equal(got, want) {
		t.Errorf("restarted were %q, want %q", got, want)
	}
}

func reloadRestartsWhatChanged(t *testing.T, node scenario.Node) {
	const services = "systemctl show --property=MainPID containerd kubelet acme"
	running, before := node.Shell(t, services), processes(node.Status(t))
	wantIn(t, node.Run(t, "keelson", "reload"), "nothing has changed")

	pin := "plugins.acme.sha256 = '" + node.Run(t, "sha256sum", vendorPlugins+"acme")[:64] + "'\n"
	setDeviceConfig(t, node, pin)
	wantIn(t, node.Run(t, "keelson", "reload"), "acme")
	node.Wait(t)
	pinned := processes(node.Status(t))
	wantRestarted(t, before, pinned, "acme")

	// A plugin's own keys need no new process.
	setDeviceConfig(t, node,
		pin+`plugins.recorder.patches = [{kind = "Namespace", name = "recorder", merge.metadata.labels.site = "hall"}]`)
	node.Run(t, "systemctl", "kill", "--kill-whom=main", "--signal=HUP", "keelson")
	node.Await(t, "the patch", "kubectl get namespaces --selector=site=hall --output=name | grep recorder")
	wantRestarted(t, pinned, processes(node.Status(t)))
	if now := node.Shell(t, services); now != running {
		t.Errorf("the services were %q and are now %q", running, now)
	}
}

func invalidConfigIsRefused(t *testing.T, node scenario.Node) {
	before := processes(node.Status(t))
	setDeviceConfig(t, node, "[plugins.accelerator]\nid = 'none'")
	wantIn(t, node.Shell(t, "keelson reload 2>&1 || echo exit $?"), "refused", "vendor.toml:2", "exit 1")

	setDeviceConfig(t, node, "[plugins.acme]\nmodul = 'vfio'")
	node.Run(t, "systemctl", "kill", "--kill-whom=main", "--signal=HUP", "keelson")
	node.Await(t, "the refusal in the log", "journalctl --unit=keelson | grep plugins.acme.modul")
	node.Wait(t)
	wantRestarted(t, before, processes(node.Status(t)))
}
