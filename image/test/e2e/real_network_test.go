//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	hasAddress = "ip -brief address show eth0 | grep -c 10.77.0.200/32 || true"

	podOnLAN = `kubectl run on-lan --image=` + fixture.ShellImage + ` --overrides='{"spec": {"nodeName": "b"}}' \
		--annotations='k8s.v1.cni.cncf.io/networks=[{"name": "lan", "ips": ["` + guestAddress + `/24"]}]' -- sleep infinity`

	// crowd gets its three pods while only a is in service.
	crowd = `kubectl cordon b c
		kubectl create deployment crowd --replicas=3 --image=` + labimages.ProbeImage + ` --dry-run=client --output=json |
			jq '.spec.template.spec.containers[0].args = ["sleep"]' | kubectl create --filename=-`
	nodesOfCrowd = `kubectl get pods --selector=app=crowd --field-selector=status.phase=Running --output=json |
		jq -r '[.items[].spec.nodeName] | unique | join(" ")'`
)

// TestRealNetwork runs the real kube-vip, flannel, Multus and descheduler on three control planes.
func TestRealNetwork(t *testing.T) {
	board := realBoard(t, "testdata/real/network.toml")
	s := site{lab: scenario.NewLab(t), plan: fixture.Folder(t.TempDir())}
	guest, err := s.plan.Guest(t.Context())
	scenario.Must(t, err)
	s.options = append(guest, "--config", board)
	scenario.Must(t, s.plan.PlanSite(t.Context(), "a=control-plane", "b=control-plane", "c=control-plane"))
	a, b, c := s.up(t, "a", osimage.Systemd), s.up(t, "b", osimage.OpenRC), s.up(t, "c", osimage.Systemd)
	nodes := []scenario.Node{a, b, c}
	waitForAll(t, nodes...)

	scenario.Step(t, "flannel joins the nodes' pods", func(t *testing.T) { podsReachEachOther(t, a, "a", "b", "c") })
	scenario.Step(t, "Multus puts a pod on the LAN", func(t *testing.T) {
		a.Shell(t, podOnLAN)
		c.Await(t, "the pod to answer", fixture.GuestDir+"/busybox ping -c 1 -I eth0 "+guestAddress)
	})
	scenario.Step(t, "the descheduler spreads a crowd", func(t *testing.T) {
		a.Shell(t, crowd)
		awaitValue(t, a, nodesOfCrowd, "a")
		a.Shell(t, "kubectl uncordon b c")
		awaitValue(t, a, nodesOfCrowd, "a b c")
	})
	scenario.Step(t, "the address moves when its node is cut", func(t *testing.T) {
		holder, others := holderOfAddress(t, nodes)
		writer := startWriter(t, others[0], others[0])
		writer.outlasts(t, holder)
		holder.Up(t)
		waitForAll(t, nodes...)
		writer.wantNoneLost(t, holder)
	})
	scenario.Step(t, "and when its cable is pulled", func(t *testing.T) {
		holder, others := holderOfAddress(t, nodes)
		holder.Unplug(t)
		others[0].Await(t, "the API at its address",
			"kubectl --server=https://"+floating+" --request-timeout=2s get --raw=/readyz")
		awaitValue(t, holder, hasAddress, "0")
		holder.Plug(t)
		waitForAll(t, nodes...)
		holderOfAddress(t, nodes)
	})
}

// holderOfAddress wants the floating address on exactly one node.
func holderOfAddress(t *testing.T, nodes []scenario.Node) (holder scenario.Node, others []scenario.Node) {
	t.Helper()
	var counts []string
	for _, node := range nodes {
		counts = append(counts, node.Shell(t, hasAddress))
	}
	if strings.Count(strings.Join(counts, ""), "1") != 1 {
		t.Fatalf("the nodes have the address %q times", counts)
	}
	at := slices.Index(counts, "1")
	return nodes[at], slices.Delete(slices.Clone(nodes), at, at+1)
}
