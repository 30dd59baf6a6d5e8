//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// engineUnderTest is all that the suite knows of an engine.
type engineUnderTest struct {
	name string
	init osimage.Init
	// program matches the start of the service's command line. A name would match the plugin too.
	program string
	// carry returns the options of `lab up` for what the image needs besides. It may be nil.
	carry func(t *testing.T) []string
	// settled checks what is the engine's own after each step. It may be nil.
	settled func(t *testing.T, node scenario.Node)
	// soak is for an engine that other scenarios boot anyway, or that is only a stand-in.
	soak bool
	// noDatastore is for one that leaves snapshots to its owner.
	noDatastore bool
	// sites is for one that others can join.
	sites bool
}

func engines() []engineUnderTest {
	return []engineUnderTest{
		{name: "kubeadm", init: osimage.Systemd, program: "kubelet", soak: true, sites: true},
		{
			name: "assets", init: osimage.OpenRC, program: "kubelet", carry: carryAssets,
			settled: wantHandedOver, noDatastore: true,
		},
		{
			name: "k3s", init: osimage.OpenRC, program: "k3s (server|agent)", carry: scenario.WithK3s,
			soak: true, sites: true,
		},
	}
}

// options gives every engine the same board, but for one line.
func (e engineUnderTest) options(t *testing.T, board string) []string {
	t.Helper()
	options := []string{"--config", scenario.File(t, "board.toml", "cluster.engine = '"+e.name+"'\n"+board)}
	if e.carry != nil {
		options = append(options, e.carry(t)...)
	}
	return options
}

// TestEngine is one node's life under each engine.
func TestEngine(t *testing.T) {
	for _, e := range engines() {
		t.Run(e.name, func(t *testing.T) {
			if e.soak {
				scenario.Soak(t)
			}
			manifest := scenario.File(t, "greeting.yaml", greeting) + ":/usr/share/keelson/manifests/greeting/"
			hook := scenario.File(t, "10-note", restartHook)
			scenario.Must(t, os.Chmod(hook, 0o755))
			options := append(e.options(t, "node.labels = { site = 'lab' }\n"), "--init", string(e.init), "--add", manifest,
				"--add", hook+":/etc/keelson/hooks.d/")
			node := scenario.Up(t, scenario.NewLab(t), "engine", options...)
			step := func(name string, part func(*testing.T, scenario.Node)) {
				scenario.Step(t, name, func(t *testing.T) {
					if part(t, node); e.settled != nil {
						e.settled(t, node)
					}
				})
			}
			step("the other plugins run on it", e.carriesPlugins)
			step("no change restarts nothing", e.isLeftAlone)
			step("a killed engine comes back", e.survivesKill)
			step("power cut", e.survivesCut)
			step("stop and start", e.stopsAndStarts)
			step("restart runs the hooks", e.restartsWithHooks)
			step("a snapshot is restored", e.restores)
		})
	}
}

func (e engineUnderTest) carriesPlugins(t *testing.T, node scenario.Node) {
	node.Wait(t)
	node.Shell(t, "kubectl get configmap greeting; kubectl get nodes --selector=site=lab --output=name | grep engine")
	node.Await(t, "the workload's image", "ctr images check --quiet | grep "+labimages.ProbeImage)
	node.Await(t, "a pod to be accepted", `kubectl run probe --image=`+labimages.ProbeImage+
		` --overrides='{"spec": {"terminationGracePeriodSeconds": 1}}' -- watch `+rig.ServiceName)
	if got, want := node.AwaitProbe(t),
		node.Shell(t, "kubectl get service kubernetes --output=jsonpath={.spec.clusterIP}"); got != want {
		t.Errorf("a pod resolved %s to %s, want %s", rig.ServiceName, got, want)
	}
	node.Await(t, "the pod's log, through the API", "kubectl logs probe | grep ' is '")
}

func (e engineUnderTest) process() string { return "pgrep --oldest " + running(e.program) }

// running has pgrep go by the command line. By name, "rc-service kubelet status" is a kubelet too.
func running(programs string) string { return "--full '^([^ ]*/)?(" + programs + ")( |$)'" }

func (e engineUnderTest) isLeftAlone(t *testing.T, node scenario.Node) {
	before := node.Shell(t, e.process())
	node.Run(t, "keelson", "reload")
	killedHostLeavesNoOrphan(t, node) // a new host applies every component again
	if after := node.Shell(t, e.process()); after != before {
		t.Errorf("%s was restarted: process %s became %s", e.program, before, after)
	}
}

func (e engineUnderTest) survivesKill(t *testing.T, node scenario.Node) {
	const workload = "pgrep --exact probe"
	pod, victim := node.Shell(t, workload), node.Shell(t, e.process())
	node.Run(t, "kill", "-9", victim)
	node.Await(t, "a new "+e.program, "now=$("+e.process()+"); [ $now != "+victim+" ]")
	node.Await(t, "the API and the kubelet", "kubectl logs probe")
	waitForAll(t, node)
	if now := node.Shell(t, workload); now != pod {
		t.Errorf("the workload was disturbed: process %s became %s", pod, now)
	}
}

func (e engineUnderTest) survivesCut(t *testing.T, node scenario.Node) {
	id := node.Shell(t, clusterID)
	node.Shell(t, "kubectl create configmap before")
	node.Cut(t)
	node.Up(t)
	wantCluster(t, node, id)
	node.AwaitProbe(t)
	node.Await(t, "what was written before the cut", "kubectl get configmap before")
}

func (e engineUnderTest) restores(t *testing.T, node scenario.Node) {
	if e.noDatastore {
		t.Skip("this engine takes no snapshots")
	}
	scenario.Soak(t)
	id, file := node.Shell(t, clusterID), node.Shell(t, "keelson cluster snapshot")
	node.Shell(t, "kubectl create configmap after")
	wantRefused(t, node, "head -c 20000 "+file+" | keelson cluster restore -", "nothing has changed")
	rebootedBy(t, node, "keelson cluster restore "+file)
	wantCluster(t, node, id)
	if names := node.Await(t, "a list", "kubectl get configmaps --output=name"); !strings.Contains(names, "/before") ||
		strings.Contains(names, "/after") {
		t.Errorf("want the ConfigMap from before the snapshot and not the later one, got:\n%s", names)
	}
}
