//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

// everyNode runs the app's image on each node.
const everyNode = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {
  selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}},
    spec: {containers: [{name: agent, image: "example.com/shop:stable", args: [sleep]}]}}}}`

// TestAppInACluster installs once, on the control plane that is not the applier.
func TestAppInACluster(t *testing.T) {
	scenario.Soak(t)
	s, lab, plan := newShop(t, ""), scenario.NewLab(t), fixture.Folder(t.TempDir())
	scenario.Must(t, plan.PlanSiteAt(t.Context(), firstAddress+":6443", "a=control-plane", "b=control-plane", "x=worker"))
	board := s.freeze(t)
	up := func(name string, init osimage.Init) scenario.Node {
		return scenario.Up(t, lab, name, slices.Concat(board, plan.DropIn(name), []string{"--init", string(init)})...)
	}
	second := s.pack(t, fixture.AppVersion{Word: "two", Layer: "2", Component: quickSettle, More: everyNode},
		"1.1", "supplier")
	a, b, x := up("a", osimage.Systemd), up("b", osimage.OpenRC), up("x", osimage.OpenRC)
	waitForAll(t, a, b, x)
	awaitShop(t, a, "1.0 image ready", "one")

	scenario.Step(t, "the other nodes get the app from the one that installs it", func(t *testing.T) {
		wantRefused(t, x, "keelson app install /var/any", "use a control-plane node")
		installApp(t, b, second)
		for _, node := range []scenario.Node{a, b, x} {
			awaitShop(t, node, "1.1 bundle ready", "two")
		}
		a.Await(t, "an agent on each node",
			"kubectl -n shop get daemonset agent -o jsonpath={.status.numberReady} | grep -x 3")
	})
	scenario.Step(t, "all nodes go back together", func(t *testing.T) {
		broken := put(t, b, s.forge(t, second, fixture.AppVersion{Component: quickStall}, "1.2"))
		wantRefused(t, b, "timeout 120 keelson app install "+broken, "shop went back to 1.1")
		awaitShop(t, x, "1.1 bundle ready", "two")
		awaitStatusText(t, x, "shop went back to 1.1")
	})
	scenario.Step(t, "a node that has lost its files gets them again", func(t *testing.T) {
		x.Shell(t, "rm -rf /var/lib/keelson/apps")
		x.Await(t, "the files", "jq -e '.apps.shop.installed.number == \"1.1\"' /var/lib/keelson/apps/records.json")
		awaitShop(t, x, "1.1 bundle ready", "two")
	})
}
