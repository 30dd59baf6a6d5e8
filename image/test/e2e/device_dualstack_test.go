//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const dualStackBoard = fixture.DeviceBuild + `
[cluster]
pod_subnet = "10.244.0.0/16,fd00:10:244::/56"
service_subnet = "10.96.0.0/12,fd00:10:96::/112"
`

// TestDeviceDualStack has a control plane and a worker, with static addresses of both families and no router.
func TestDeviceDualStack(t *testing.T) {
	scenario.Soak(t)
	lab, plan := scenario.NewLab(t), fixture.Folder(t.TempDir())
	board := scenario.File(t, "board.toml", dualStackBoard)
	scenario.Must(t, plan.PlanSiteAt(t.Context(), firstAddress+":6443", "--config", board, "a=control-plane", "b=worker"))
	up := func(name string, init osimage.Init, number int) scenario.Node {
		link := fmt.Sprintf("[plugins.network.ethernet.eth0]\naddresses = ['10.77.0.%d/24', 'fd77::%[1]d/64']\n", number)
		return scenario.Up(t, lab, name, append(plan.DropIn(name), "--init", string(init), "--no-address",
			"--config", board, "--add", scenario.File(t, "network.toml", link)+":"+networkDropIn)...)
	}
	admin, worker := up("a", osimage.Systemd, 10), up("b", osimage.OpenRC, 11)
	admin.Wait(t)
	worker.Wait(t)
	wantOutput(t, admin, `kubectl get nodes --output json |
		jq -r '[.items[].status.addresses[] | select(.type == "InternalIP").address] | join(" ")'`,
		"10.77.0.10 fd77::10 10.77.0.11 fd77::11")

	admin.Await(t, "the probe's image", awaitProbeImage)
	worker.Await(t, "the probe's image", awaitProbeImage)
	runProbe(t, admin, "a", "server", "serve", "hello")
	addresses := strings.Fields(admin.Shell(t, `kubectl expose pod server --port 8080 \
		--overrides '{"spec": {"ipFamilyPolicy": "RequireDualStack"}}' --output jsonpath='{.spec.clusterIPs[*]}'`))
	if len(addresses) != 2 || !strings.HasPrefix(addresses[1], "fd00:10:96:") {
		t.Fatalf("the Service has the addresses %q", addresses)
	}
	for _, on := range []string{"a", "b"} {
		for i, address := range addresses {
			pod := fmt.Sprint("client-", on, i)
			runProbe(t, admin, on, pod, "knock", address)
			admin.Await(t, "a pod on "+on+" to reach "+address, "kubectl logs "+pod+" | grep -x hello")
		}
	}

	admin.Shell(t, `printf '[cluster]\npod_subnet = "10.244.0.0/16"\nservice_subnet = "10.96.0.0/12"\n' \
			>/var/lib/keelson/config.d/zz.toml
		keelson reload 2>&1 | grep 'was founded with 10.244.0.0/16,fd00:10:244::/56'`)
}
