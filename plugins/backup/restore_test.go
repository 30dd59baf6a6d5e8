package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
)

func TestABlankDeviceGetsEveryFolderButNoneOverNewerData(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"folders = ['/var/lib/shop/', '/var/lib/odd/*']")
	b.Facts.Contribute(sdk.BackupData{Paths: []string{"/var/lib/keelson/apps"}}.Contribution())
	const onDataDisk = "/var/lib/disks/bulk/local-storage/pvc-2"
	restored := []string{volume, "/var/lib/shop", "/var/lib/odd/a, [b]*%", "/var/lib/keelson/apps"}
	for _, folder := range append(restored, onDataDisk, "/var/lib/local-storage/.partial-1") {
		b.WriteFile(folder+"/data", folder)
	}
	must(t, os.Chmod(b.Path(volume), 0o770|fs.ModeSetgid))
	b.Run("backup", "now")

	b.replace()
	b.WriteFile(mountsFile, rootMount+usbMount)
	must(t, os.MkdirAll(b.Path("/var/lib/shop/lost+found"), 0o700))
	wantText(t, b.Check(recovery.Search).Message, "this device is blank")
	b.Apply(recovery.Search)
	wantText(t, b.Check(recovery.Search).Outputs, "name:"+nodeName)
	b.Apply(recovery.Restore)
	wantText(t, b.Check(recovery.Restore).Message, "a disk to be mounted at /var/lib/disks/bulk")
	b.wantAbsent(volume)

	b.WriteFile(mountsFile, rootMount+usbMount+bulkMount)
	b.WriteFile(onDataDisk+"/newer", "kept")
	wantText(t, b.recover(), "the cluster's state")
	for _, folder := range restored {
		wantText(t, b.ReadFile(folder+"/data"), folder)
		b.wantAbsent(folder + "/" + unfinished)
	}
	info, err := os.Stat(b.Path(volume))
	must(t, err)
	wantText(t, info.Mode(), "dgrwxrwx---")
	b.wantAbsent(onDataDisk + "/data")
	b.wantAbsent("/var/lib/local-storage/.partial-1")
	b.Converge(sdk.Backup)
	wantText(t, b.Check(sdk.Backup).Warnings, "[the restore has kept what this device had in "+onDataDisk+"]")
}

func TestARestoreThatIsCutOffGoesOn(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"folders = ['/var/lib/shop']")
	b.WriteFile(volume+"/data", "whole")
	b.WriteFile("/var/lib/shop/data", "whole")
	b.Run("backup", "now")
	b.replace()
	must(t, os.MkdirAll(b.Path("/var/lib/shop"), 0o700))
	b.Apply(recovery.Search)
	for _, torn := range []string{"/var/lib/local-storage/" + unfinished + "-*/pvc-1/data", "/var/lib/shop/data"} {
		// The power goes once restic has written the file, which is left with its size and without its content.
		b.Programs.Handle("sh", func(ctx context.Context, program sdk.Program) ([]byte, error) {
			out, err := b.execute(ctx, program)
			if files, _ := filepath.Glob(b.Path(torn)); len(files) > 0 {
				return nil, errors.Join(os.WriteFile(files[0], make([]byte, len("whole")), 0o644), errors.New("cut"))
			}
			return out, err
		})
		wantText(t, b.TryApply(recovery.Restore), "cut")
		if b.reboot(); b.Check(recovery.Restore).Ready {
			t.Fatal("pods may start")
		}
	}
	b.Programs.Handle("sh", b.execute)
	wantText(t, b.recover(), "the cluster's state")
	wantText(t, b.ReadFile(volume+"/data")+b.ReadFile("/var/lib/shop/data"), "wholewhole")
	if b.Converge(sdk.Backup); len(b.Check(sdk.Backup).Warnings) > 0 {
		t.Error(b.Check(sdk.Backup).Warnings)
	}
}

func TestABlankDeviceTakesOnlyTheRepositorysWordThatItIsNew(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.Run("backup", "now")
	b.replace()
	for config, want := range map[string]string{
		"repository = '/mnt/usb/repository'":                     "plugins.backup.password is not set",
		"repository = '/mnt/usb/repository'\npassword = 'other'": "the password does not open the repository",
		"repository = '/mnt/unplugged/repository'\n" + password:  "is on the system's own disk",
		"repository = '/mnt/usb/{name}'\n" + password:            "must set node.name",
	} {
		b.Describe(config)
		err := b.TryApply(recovery.Search)
		wantText(t, err, want)
		wantText(t, err, "plugins.backup.restore = false")
		if b.Check(recovery.Search).Ready {
			t.Errorf("with %q, the node would found a cluster", config)
		}
		b.Describe("restore = false\n" + config)
		b.Converge(recovery.Search)
	}
	b.Board.Node.Name = "another"
	b.Describe(onUSB)
	wantText(t, b.TryApply(recovery.Search), "has the backups of node example.com, but node.name is another")

	b.Describe("repository = '/mnt/usb/{name}'\n" + password)
	if snapshot := b.recover(); snapshot != "" {
		t.Errorf("a new site is offered %q", snapshot)
	}
	// Nor does it look again after a reset.
	b.Describe(onUSB)
	b.setBlank(true)
	if !b.Check(recovery.Search).Ready || b.Check(recovery.Restore).Outputs["undecided"] != "false" {
		t.Error("the node waits after a reset")
	}
}

func TestNothingIsRestoredWhileTheOldDeviceRuns(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.WriteFile(volume+"/data", "data")
	b.Run("backup", "now")
	b.replace()
	waitsIn := func(component string) {
		t.Helper()
		b.alive <- struct{}{}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			for ctx.Err() == nil && !strings.Contains(b.WaitingFor(), "node example.com, which runs at 127.0.0.1") {
				time.Sleep(10 * time.Millisecond)
			}
			cancel()
		}()
		b.Context = ctx
		err := b.TryApply(component)
		b.Context = t.Context()
		if cancel(); err == nil || b.Check(component).Ready {
			t.Fatalf("%s has gone ahead", component)
		}
		<-b.alive
	}
	waitsIn(recovery.Search)
	b.wantAbsent(volume)
	b.Converge(recovery.Search)
	b.Converge(recovery.Restore)
	// The power goes before the engine has taken the snapshot, and both devices come back.
	b.reboot()
	waitsIn(recovery.Restore)
	wantText(t, b.recover(), "the cluster's state")
}

func TestOnlyTheDeviceWithTheNewestDataWrites(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"keep = 1")
	b.Run("backup", "now")
	b.replace()
	b.recover()
	b.Run("backup", "now")
	b.wantNumbers(2)

	// The old device comes back, and then one that has founded a cluster of its own.
	must(t, errors.Join(os.RemoveAll(b.Path("/var")), os.Rename(b.Path("/old-var"), b.Path("/var"))))
	wantText(t, b.refusal("now"), "was made by another device")
	must(t, os.RemoveAll(b.Path("/var")))
	b.setCluster("cluster-2")
	wantText(t, b.refusal("now"), "was made by another device")
	b.wantNumbers(2)
	b.Run("backup", "now", "--take-over")
	b.Run("backup", "now")
	b.wantNumbers(2, 4)
}

func TestABackupThatIsNoLongerTheNewestIsNotOffered(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.Run("backup", "now")
	b.replace()
	b.Converge(recovery.Search)
	must(t, b.restic("backup", tag(partTag, headPart), tag(numberTag, "2"), b.Path("/etcd")).Run())
	wantText(t, b.TryApply(recovery.Restore), "backup 1, which this device has begun to restore, is no longer the newest")
}
