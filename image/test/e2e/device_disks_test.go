//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	strangersDisk, blankDisk = "--disk=old=48MiB", "--disk=new=64MiB"
	strangersDigest          = "sha256sum </dev/disk/by-id/virtio-old"
	bulkMountPoint           = "/var/lib/disks/bulk"
	disksDropIn              = bootstrap.DropInDir + "/disks.toml"
)

func awaitDiskMessage(t *testing.T, node scenario.Node, words string) string {
	t.Helper()
	return node.Await(t, "the disk to be named", "keelson why disk-bulk | grep -F '"+words+"'")
}

func TestDeviceDisks(t *testing.T) {
	board := scenario.File(t, "board.toml",
		"cluster.engine = ''\nplugins.node.enabled = false\nplugins.manifests.enabled = false\n"+fixture.DeviceBuild)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		node := scenario.Up(t, scenario.NewLab(t), "a", "--init", string(init), "--config", board, strangersDisk)
		node.Wait(t)
		wantOutput(t, node, "ls /sys/block; find /dev -type b", "vdb\n/dev/vdb")
		digest := node.Shell(t, "mkfs.ext4 -q -L photos /dev/vdb; "+strangersDigest)
		send(t, node, "[plugins.disks.data.bulk]", disksDropIn)
		node.Shell(t, "sync; keelson reload")
		awaitDiskMessage(t, node, `has ext4 "photos" on it`)
		boot := func(t *testing.T, disks ...string) {
			node.Cut(t)
			node.Up(t, disks...)
		}

		scenario.Step(t, "a blank disk is formatted, and found again under another name", func(t *testing.T) {
			boot(t, strangersDisk, blankDisk)
			node.Wait(t)
			node.Shell(t, "cd "+bulkMountPoint+"; echo 42 >kept; sync kept .; echo 43 >lost")
			boot(t, blankDisk, strangersDisk)
			node.Wait(t)
			wantOutput(t, node, "cd "+bulkMountPoint+"; findmnt --noheadings --output=SOURCE .; cat kept lost 2>&- || :",
				"/dev/vdb\n42")
			addontest.WantText(t, node.Run(t, "keelson", "disks"), "data disk bulk", `has ext4 "photos"`)
		})
		scenario.Step(t, "a missing disk is named, and its mount point takes no writes", func(t *testing.T) {
			boot(t, strangersDisk)
			awaitDiskMessage(t, node, "which is missing")
			node.Shell(t, "if mkdir "+bulkMountPoint+"/stray; then exit 1; fi")
			wantOutput(t, node, strangersDigest, digest)
		})
		scenario.Step(t, "the stranger's disk is wiped when it is named", func(t *testing.T) {
			node.Shell(t, `keelson why disk-bulk | grep -o -m1 'wipe = "[0-9a-f]*"' >>`+disksDropIn+"; keelson reload")
			node.Wait(t)
			wantOutput(t, node, "blkid --probe --output=value --match-tag=LABEL /dev/vdb", "keelson:bulk")
		})
	})
}

func TestDeviceDisksServeClaims(t *testing.T) {
	scenario.Soak(t)
	board := scenario.File(t, "board.toml", "[plugins.disks.data.bulk]\nmin_size = '40MB'\n"+fixture.DeviceBuild)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		node := scenario.Up(t, scenario.NewLab(t), "a",
			slices.Concat(withLedger(t, "a"), []string{"--init", string(init), "--config", board, blankDisk})...)
		node.Wait(t)
		folder := writeToLedger(t, node, node)
		if !strings.HasPrefix(folder, bulkMountPoint+"/local-storage/pvc-") {
			t.Errorf("the volume is in %s", folder)
		}
		ledgerSurvivesACut(t, node)

		const onDisk = "grep -c -a the-last-owners /dev/vdb || :"
		node.Shell(t, "echo the-last-owners >"+folder+"/secret; sync")
		wantOutput(t, node, onDisk, "1")
		rebootedBy(t, node, "keelson reset --yes --factory")
		node.Await(t, "the reset to finish", "[ ! -e /var/lib/keelson/kubeadm/change.json ]; keelson wait disk-bulk")
		wantOutput(t, node, "[ ! -e "+folder+" ]; "+onDisk, "0")
	})
}
