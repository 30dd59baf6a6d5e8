package k3s

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	marker   = "a user's data"
	holdName = "factory-reset-hold"
)

func (n node) plant(files ...string) {
	for _, file := range files {
		n.WriteFile(file, marker)
	}
}

func (n node) link(name, target string) {
	must(n.t, os.MkdirAll(n.Path(path.Dir(name)), 0o755))
	must(n.t, os.Symlink(n.Path(target), n.Path(name)))
}

// mount lists filesystems as "POINT TYPE", beside the root.
func (n node) mount(filesystems ...string) {
	var table strings.Builder
	for i, filesystem := range append([]string{"/ ext4"}, filesystems...) {
		point, kind, _ := strings.Cut(filesystem, " ")
		fmt.Fprintf(&table, "%d 1 8:%[1]d / %s rw - %s /dev/disk rw\n", i+1, point, kind)
	}
	n.WriteFile("/proc/self/mountinfo", table.String())
}

func (n node) declare(paths ...string) {
	n.Facts.Contribute(sdk.DeviceData{Paths: paths}.Contribution())
}

func (n node) wantOnly(secrets []string, kept ...string) {
	n.t.Helper()
	var found []string
	must(n.t, filepath.WalkDir(n.Root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(file)
		for _, secret := range secrets {
			if strings.Contains(string(content), secret) {
				found = append(found, strings.TrimPrefix(file, n.Root))
			}
		}
		return err
	}))
	if fmt.Sprint(found) != fmt.Sprint(kept) {
		n.t.Errorf("these are left:\n%q, want\n%q", found, kept)
	}
}

// finishFactoryReset goes through both of its boots, and returns the warnings of the blank node.
func (n node) finishFactoryReset() string {
	n.t.Helper()
	n.reboot("")
	if n.Check(holdName).Ready {
		n.t.Error("containerd may start on the store that is being erased")
	}
	n.Apply(membershipName)
	wantText(n.t, n.Check(membershipName).Message, "the reboot")
	n.reboot("")
	if n.boot(); !n.Check(holdName).Ready {
		n.t.Error("containerd is still held back")
	}
	return fmt.Sprint(n.Check(membershipName).Warnings)
}

func TestAFactoryResetLeavesNoDataLogOrKey(t *testing.T) {
	n := withData(t, "")
	n.Facts.Contribute(sdk.DeviceData{Paths: []string{"/var/lib/acme"}, Logs: []string{"/var/log/*"}}.Contribution())
	volume := func(name, dir string) sdk.Object {
		return sdk.Object{
			"apiVersion": "v1", "kind": "PersistentVolume", "metadata": sdk.Object{"name": name},
			"spec": sdk.Object{"hostPath": sdk.Object{"path": dir}},
		}
	}
	n.Kube.Put(volume("pvc-1", "/opt/volumes/pvc-1_shop_till"), volume("photos", "/home/photos"))
	n.plant(
		"/var/lib/acme/.hidden/db", "/opt/volumes/pvc-1_shop_till/db", dataDir+"/storage/pvc-2/db",
		"/var/log/pods/shop_till_1/till/0.log", "/var/log/daemon/daemon.log", kubeletDir+"/plugins/csi/state",
		serverDir+"/"+nodestate.BackupDir+"/old/db", bootstrap.DropInDir+"/own.txt", sdk.StateDir+"/acme/token",
		"/home/photos/cat", "/opt/volumes/notes",
	)
	snapshot := n.snapshot()
	caKey := strings.Split(n.joinState().Keys["ca.key"], "\n")[1]
	secrets := []string{marker, strings.TrimSpace(n.ReadFile(deviceKey)), caKey}
	n.Run("reset", "--yes", "--factory")
	if warnings := n.finishFactoryReset(); warnings != "[]" {
		t.Error(warnings)
	}
	n.wantOnly(secrets, "/home/photos/cat", "/opt/volumes/notes")
	if n.has(snapshot) || n.has("/var/log/pods/shop_till_1") || !n.has("/var/log/daemon") {
		t.Error("want no snapshot, no pod's folder, and a service's folder for its next log")
	}
}

func TestAFactoryResetStaysWithinTheDevicesOwnData(t *testing.T) {
	n := withData(t, "")
	n.mount("/var/lib/acme/stick vfat", "/mnt/nas nfs4", "/mnt/disk ext4", kubeletDir+"/plugins/share nfs")
	n.declare("/var/lib/acme", "/var/lib/acme/planted/*", "/mnt/nas/acme", "/mnt/disk", "/var/lib/link",
		"/var/lib/moved/cache", "/var/lib/root/*")
	n.link("/var/lib/acme/planted", "/home/photos")
	n.link("/var/lib/link", "/home/photos")
	n.link("/var/lib/moved", "/data/acme")
	n.link("/var/lib/root", "/")
	kept := []string{"/home/photos/cat", "/mnt/nas/acme/db", "/var/lib/acme/stick/cat", kubeletDir + "/plugins/share/db"}
	n.plant(append(kept, "/var/lib/acme/db", "/mnt/disk/db", "/data/acme/cache/db")...)
	n.Run("reset", "--yes", "--factory")
	wantText(t, n.finishFactoryReset(),
		"/var/lib/acme/stick (a mount)", "/mnt/nas/acme (on another machine)", "/var/lib/link (a link)")
	n.wantOnly([]string{marker}, kept...)
}

func TestAFactoryResetErasesTheDataOfAPluginThatIsOff(t *testing.T) {
	before := newNode(t, "")
	before.declare("/var/lib/acme")
	before.Converge(sdk.FactoryReset)
	const joinState = sdk.StateDir + "/device-data.json"
	n := withData(t, "")
	n.WriteFile(joinState, before.ReadFile(joinState))
	n.plant("/var/lib/acme/db")
	n.Run("reset", "--yes", "--factory")
	n.finishFactoryReset()
	n.wantOnly([]string{marker})
}

func TestAFactoryResetThatCannotReachADataDiskIsRefused(t *testing.T) {
	refused := func() node {
		n := withData(t, "")
		n.mount("/var/lib/disks/bulk ext4") // as it is until the reboot
		n.WriteFile(sdk.StateDir+"/device-data.json", `{"paths": ["/var/lib/disks/bulk"]}`)
		n.plant("/var/lib/disks/bulk/db")
		wantText(t, fmt.Sprint(n.TryRun("", "reset", "--yes", "--factory").Err), "/var/lib/disks/bulk cannot be erased")
		return n
	}
	refused().Run("reset", "--yes", "--factory", "--force")

	n := refused()
	n.Facts.Contribute(datadisk.Mounter())
	n.Run("reset", "--yes", "--factory")
	n.finishFactoryReset()
	n.wantOnly([]string{marker})
}

func TestAFactoryResetWaitsForADiskButNotForEver(t *testing.T) {
	n := withData(t, "")
	n.mount("/mnt/late ext4", "/mnt/dead xfs")
	n.declare("/mnt/late/acme", "/mnt/dead/acme")
	n.plant("/mnt/late/acme/db", "/mnt/dead/acme/db")
	n.Run("reset", "--yes", "--factory")
	n.mount()
	n.reboot("")
	n.Apply(membershipName)
	wantText(t, n.Check(membershipName).Message, "a filesystem to be mounted at /mnt/dead")

	n.mount("/mnt/late ext4")
	pending, err := disk().Pending(t.Context(), n.Host())
	must(t, err)
	longAgo := nodestate.Changer{Disk: disk(), Started: time.Now().Add(-time.Hour)}
	must(t, longAgo.Plan(t.Context(), n.Host(), *pending).Do())
	n.reboot("")
	n.boot()
	wantText(t, fmt.Sprint(n.Check(membershipName).Warnings), "/mnt/dead (not mounted)")
	if n.has("/mnt/late/acme/db") {
		t.Error("the late disk keeps its data")
	}
}

func TestAFactoryResetGoesOnAfterACut(t *testing.T) {
	n := withData(t, "")
	n.declare("/var/lib/acme", "/var/lib/loop/cache", "/var/lib/zeta")
	n.plant("/var/lib/acme/db", "/var/lib/zeta/db", bootstrap.DropInDir+"/own.txt")
	n.link("/var/lib/loop", "/var/lib/loop") // which ends the erasing half-way
	n.Run("reset", "--yes", "--factory")
	n.reboot("")
	if err := n.TryApply(membershipName); err == nil || n.has("/var/lib/acme/db") || !n.has("/var/lib/zeta/db") {
		t.Fatal(errors.Join(errors.New("it was not stopped half-way"), err))
	}
	must(t, os.Remove(n.Path("/var/lib/loop")))
	n.finishFactoryReset()
	n.wantOnly([]string{marker})
}
