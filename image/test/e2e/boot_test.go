//go:build e2e

package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

const greeting = `apiVersion: v1
kind: ConfigMap
metadata: {name: greeting, namespace: default}
data: {text: hello}
`

// TestBoot is one node's life, so that each init system pays for one first boot.
func TestBoot(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		manifest := scenario.File(t, "greeting.yaml", greeting) + ":/usr/share/keelson/manifests/greeting/"
		node := scenario.Up(t, scenario.NewLab(t), "boot",
			append(withBackend(t), "--init", string(init), "--add", manifest)...)
		step := func(name string, part func(*testing.T, scenario.Node)) {
			scenario.Step(t, name, func(t *testing.T) { part(t, node) })
		}
		step("first boot", firstBoot)
		step("it works for a user", worksForAUser)
		step("deleted objects are restored", deletedObjectsAreRestored)
		step("killed plugins are replaced", killedPluginsAreReplaced)
		step("a killed host leaves no orphan", killedHostLeavesNoOrphan)
		step("reboot", func(t *testing.T, node scenario.Node) { comesBack(t, node, func() { node.Reboot(t) }) })
		step("power cut", func(t *testing.T, node scenario.Node) {
			comesBack(t, node, func() {
				node.Cut(t)
				node.Up(t)
			})
		})
	})
}

func firstBoot(t *testing.T, node scenario.Node) {
	node.Wait(t)
	node.Await(t, "Keelson to import the workload's image", "ctr images check --quiet | grep "+labimages.ProbeImage)
	want := node.Shell(t, "kubectl get service kubernetes --output=jsonpath={.spec.clusterIP}")
	if got := node.StartProbe(t); got != want {
		t.Errorf("a pod resolved %s to %s, want %s", rig.ServiceName, got, want)
	}
	node.AwaitStatus(t, "the best-effort components too", func(s scenario.Status) bool {
		return !slices.ContainsFunc(s.Components, func(c scenario.Component) bool {
			return c.State != "ready" && c.State != "not-applicable"
		})
	})
}

func deletedObjectsAreRestored(t *testing.T, node scenario.Node) {
	for _, object := range []string{"configmap/greeting", "--namespace=kube-system service/kube-dns"} {
		uid := "kubectl get --output=jsonpath={.metadata.uid} " + object
		before := node.Shell(t, uid)
		node.Shell(t, "kubectl delete --wait=false "+object)
		if after := node.Await(t, object+" to be restored", uid); after == before {
			t.Errorf("%s was never deleted", object)
		}
	}
	node.Wait(t)
}

// Each prints process numbers in order.
const (
	containerProcesses = `ctr tasks list | awk '$3 == "RUNNING" {print $2}' | sort -n`
	pluginProcesses    = `find /proc/[0-9]*/exe -lname '*/keelson-plugins' 2>/dev/null | cut -d/ -f3 | sort -n`
)

func killedPluginsAreReplaced(t *testing.T, node scenario.Node) {
	before := node.Status(t)
	killAndRecover(t, node, pluginPIDs(before))
	after := node.Status(t)
	if after.PID != before.PID {
		t.Errorf("the host was restarted: process %d became %d", before.PID, after.PID)
	}
	for _, plugin := range after.Plugins {
		if plugin.Restarts == 0 && !plugin.Stateless {
			t.Errorf("the status shows no restart of %s", plugin.Name)
		}
	}
}

func killedHostLeavesNoOrphan(t *testing.T, node scenario.Node) {
	killAndRecover(t, node, []string{strconv.Itoa(node.Status(t).PID)})
}

// killAndRecover expects new plugin processes, none of the old, and the same containers.
func killAndRecover(t *testing.T, node scenario.Node, victims []string) {
	containers, old := node.Shell(t, containerProcesses), pluginPIDs(node.Status(t))
	if containers == "" || len(old) == 0 {
		t.Fatalf("nothing to compare: containers %q, plugins %q", containers, old)
	}
	node.Run(t, append([]string{"kill", "-9"}, victims...)...)
	status := node.AwaitStatus(t, "a ready node with new plugins", func(s scenario.Status) bool {
		now := pluginPIDs(s)
		return s.Ready && len(now) == len(old) && !slices.ContainsFunc(now, func(pid string) bool {
			return slices.Contains(old, pid)
		})
	})
	node.Await(t, "only the host's own plugins to be running",
		`parents=$(for pid in $(`+pluginProcesses+`); do cut -d' ' -f4 /proc/$pid/stat; done | sort -u)
echo "their parents: $parents"; [ "$parents" = `+strconv.Itoa(status.PID)+` ]`)
	if now := node.Shell(t, containerProcesses); now != containers {
		t.Errorf("the containers' processes were %q and are now %q", containers, now)
	}
}

// pluginPIDs returns the running plugins' process numbers in order. It leaves out those that may sleep at any moment.
func pluginPIDs(status scenario.Status) []string {
	var pids []string
	for _, plugin := range slices.SortedFunc(slices.Values(status.Plugins), func(a, b scenario.Plugin) int {
		return a.PID - b.PID
	}) {
		if plugin.PID != 0 && !plugin.Stateless {
			pids = append(pids, strconv.Itoa(plugin.PID))
		}
	}
	return pids
}

// lookupFromAnyPod asks once, without retrying, from the network of a pod that
// runs now. The probe pod may not have been started again yet, but CoreDNS's
// must have been, and the query still goes through the Service's address.
const lookupFromAnyPod = `
pid=$(pgrep --exact --newest coredns)
printf 'nameserver %s\n' "$1" >/run/lookup.conf
ctr run --rm --with-ns "network:/proc/$pid/ns/net" \
	--mount type=bind,src=/run/lookup.conf,dst=/etc/resolv.conf,options=rbind:ro \
	` + labimages.ProbeImage + ` lookup probe once ` + rig.ServiceName

func comesBack(t *testing.T, node scenario.Node, restart func()) {
	const cluster = "kubectl get namespace kube-system --output=jsonpath={.metadata.uid}"
	before := node.Shell(t, cluster)
	dns := node.Shell(t, "kubectl get service kube-dns --namespace=kube-system --output=jsonpath={.spec.clusterIP}")
	restart()
	node.Wait(t)
	node.Run(t, "sh", "-ec", lookupFromAnyPod, "sh", dns)
	node.AwaitProbe(t)
	if after := node.Shell(t, cluster); after != before {
		t.Errorf("it came back as another cluster: kube-system was %s and is now %s", before, after)
	}
}

func TestBootWithoutAnImage(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		const image = "registry.k8s.io/coredns/coredns"
		board := scenario.File(t, "board.toml", "[build.images]\nomit = ['"+image+":*']\n")
		node := scenario.Up(t, scenario.NewLab(t), "boot", "--init", string(init), "--config", board)
		var heldUp string
		node.AwaitStatus(t, "a component to name the missing image", func(s scenario.Status) bool {
			at := slices.IndexFunc(s.Components, func(c scenario.Component) bool { return strings.Contains(c.Message, image) })
			if at >= 0 {
				heldUp = s.Components[at].Name
			}
			return at >= 0 && !s.Ready
		})
		out, err := node.Rig.Run(t.Context(), "keelson", "why", heldUp)
		if sentence, _, _ := strings.Cut(out, "\n"); !strings.Contains(sentence, image) ||
			!strings.Contains(sentence, heldUp) {
			t.Errorf("keelson why %s printed %q (error: %v), want one sentence that names it and %s", heldUp, out, err, image)
		}

		node.Cut(t)
		node.Up(t, "--config=")
		node.Wait(t)
	})
}
