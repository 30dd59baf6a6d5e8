//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	qemuBoard = `[build.os]
kernel = "linux-image-cloud-{arch}"
packages = ["open-iscsi", "nfs-common"]
`
	// firstAddress is that of a lab's first node.
	firstAddress = "10.77.0.10"

	initiator     = "InitiatorName=iqn.2026-01.dev.keelson:x"
	addNodeRecord = "iscsiadm --mode node --targetname iqn.2019-10.io.longhorn:volume --portal 10.77.0.201 --op new >&2"
	listRecords   = "iscsiadm --mode node || [ $? = 21 ]" // 21 is for no records
)

// TestQEMUWorker joins a built disk, with its own kernel, to a control plane in namespaces.
func TestQEMUWorker(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		lab, plan := scenario.NewLab(t), fixture.Folder(t.TempDir())
		scenario.Must(t, plan.PlanSiteAt(t.Context(), firstAddress+":6443", "a=control-plane", "x=worker"))
		admin := scenario.Up(t, lab, "a", plan.DropIn("a")...)
		began := time.Now()
		worker := scenario.Up(t, lab, "x", slices.Concat(plan.DropIn("x"), []string{
			"--qemu", "--init", string(init), "--config", scenario.File(t, "board.toml", qemuBoard),
		})...)
		t.Logf("up took %s", time.Since(began).Round(time.Second))
		step := func(name string, part func(*testing.T, scenario.Node)) {
			scenario.Step(t, name, func(t *testing.T) { part(t, worker) })
		}
		step("it joins", func(t *testing.T, worker scenario.Node) {
			awaitReadyAfterBoot(t, worker)
			wantOutput(t, worker, "findmnt --noheadings --output FSTYPE /", "squashfs")
			worker.Shell(t, "[ $(df -BG --output=avail /var | tr -dc 0-9) -ge 30 ]")
			worker.Shell(t, "modprobe --all iscsi_tcp tun vhost_net bridge dm_mod")
			podsReachEachOther(t, admin, "x")
		})
		step("exec passes input and the exit code", execPassesThrough)
		step("exec passes a signal", execPassesSignals)
		step("a pulled cable parts it", func(t *testing.T, worker scenario.Node) { cableParts(t, worker, admin) })
		step("iscsiadm writes a node record", func(t *testing.T, worker scenario.Node) {
			worker.Shell(t, "mkdir -p /var/lib/iscsi; echo "+initiator+" >/var/lib/iscsi/initiatorname.iscsi")
			wantOutput(t, worker, addNodeRecord+"; sync; iscsiadm --mode node | wc -l", "1")
		})
		step("a cut loses unsynced writes", cutLosesUnsyncedWrites)
		step("and the node's database entry, but not the initiator's name", func(t *testing.T, worker scenario.Node) {
			wantOutput(t, worker, listRecords+"; cat /etc/iscsi/initiatorname.iscsi", initiator)
			awaitReadyAfterBoot(t, worker)
		})
		step("a new root keeps the data", func(t *testing.T, worker scenario.Node) {
			worker.Cut(t)
			worker.Up(t, "--add", scenario.File(t, "note", "new")+":/lib/", "--remove", "/usr/bin/jq")
			wantOutput(t, worker, "cat /usr/lib/note /var/synced; command -v jq || true", "newkept")
		})
		step("a reboot keeps writes", rebootKeepsWrites)
		step("a power-off stays off", powerOffStaysOff)
	})
}

func awaitReadyAfterBoot(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Run(t, "keelson", "wait", "--timeout", scenario.Limit.String())
	logSincePowerOn(t, node, "is ready")
}
