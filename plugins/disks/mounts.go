package disks

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// view is what can be known without waking a disk. It is all that is read while the disks are mounted.
type view struct {
	records records
	mounts  mounttable.Table
}

func readView(ctx context.Context, host *sdk.Host) (v view, err error) {
	if v.records, err = readRecords(ctx, host); err != nil {
		return v, err
	}
	v.mounts, err = mounttable.Read(host)
	return v, err
}

func watch(ctx context.Context, host *sdk.Host) error {
	return errors.Join(host.Watch.Mounts(ctx), host.Watch.Devices(ctx, "block"))
}

func (v view) mountOf(disk string) (mountinfo.Info, bool) {
	mount := v.mounts.Containing(datadisk.MountPoint(disk))
	return mount, mount.Mountpoint == datadisk.MountPoint(disk)
}

func numberOf(mount mountinfo.Info) string { return fmt.Sprintf("%d:%d", mount.Major, mount.Minor) }

// nameOf names the data disk at whose mount point a device is, if it is at one.
func (v view) nameOf(d device) string {
	d, _ = d.unlocked()
	for _, mount := range v.mounts {
		if path.Dir(mount.Mountpoint) == datadisk.Dir && numberOf(*mount) == d.Number {
			return path.Base(mount.Mountpoint)
		}
	}
	return ""
}

// lockMountPoint comes before the first mount, so that the folder is locked whenever the disk is not on it.
func (m manager) lockMountPoint(host *sdk.Host, disk string) error {
	dir := host.Path(datadisk.MountPoint(disk))
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := m.kernel.lock(dir); err != nil {
		return fmt.Errorf("make %s immutable, for which %s must be on ext4, XFS, Btrfs, F2FS or UBIFS: %w",
			datadisk.MountPoint(disk), datadisk.Dir, err)
	}
	return nil
}

var errDamaged = errors.New("its filesystem is damaged")

// filesystem returns the device to mount.
func (d drive) filesystem() string {
	if d.isEncrypted() {
		return d.mappedPath()
	}
	return d.path()
}

// mount makes only the repairs that lose nothing.
func (m manager) mount(ctx context.Context, s survey, disk string, d drive) error {
	host, device := s.host, s.host.Path(d.filesystem())
	if d.isEncrypted() {
		if err := s.unlock(ctx, d); err != nil {
			return fmt.Errorf("unlock %s: %w", d, err)
		}
	}
	if err := host.Progress.Report(ctx, fmt.Sprintf("the filesystem on %s to be checked", d), ""); err != nil {
		return err
	}
	const repaired, unrepaired = 1 | 2, 4 // bits of the exit status
	err := run(ctx, host, "e2fsck", "-p", device)
	switch exit, ran := errors.AsType[*sdk.ExitError](err); {
	case ran && exit.Code&unrepaired != 0:
		return fmt.Errorf("cannot mount %s: %w", d, errDamaged)
	case err != nil && (!ran || exit.Code&^repaired != 0):
		return fmt.Errorf("check %s: %w", d, err)
	}
	if err := m.kernel.mount(device, host.Path(datadisk.MountPoint(disk))); err != nil {
		return fmt.Errorf("mount %s at %s: %w", d, datadisk.MountPoint(disk), err)
	}
	return nil
}

// planMounted says how a mounted disk is doing.
func (m manager) planMounted(host *sdk.Host, v view, disk string, mount mountinfo.Info) plan.Step {
	r := v.records[disk]
	if mount.FSType != "ext4" {
		return awaitUnmount(mount)
	}
	block, err := filepath.EvalSymlinks(luks.SysfsDir(host, mount))
	hardware := block
	under, encrypted := luks.Under(host, mount)
	if encrypted {
		hardware, err = filepath.EvalSymlinks(filepath.Join(block, "slaves", under))
	}
	if err != nil || (encrypted && under == "") {
		return plan.Fix(func() error { return m.kernel.unmount(host.Path(mount.Mountpoint)) },
			"the data disk %s (%s) is gone", disk, r.Identity)
	}
	// Newer kernels say the last two, where older ones say the first.
	stopped := slices.ContainsFunc([]string{"ro", "emergency_ro", "shutdown"}, func(option string) bool {
		return mounttable.HasOption(mount, option)
	})
	if stopped || slices.Contains([]string{"offline", "dead"}, readAttribute(hardware+"/device/state")) {
		return plan.Report(sdk.Waiting("the data disk %s (%s, %s), which has failed and takes no writes: "+
			"see dmesg, and reboot to have it checked, or replace it", disk, mount.Source, r.Identity))
	}
	status := sdk.Ready().WithRecheck(healthEvery)
	if _, encrypts := luks.Partition(host, v.mounts); encrypts && !encrypted {
		status = status.WithOutput("report.disks_unencrypted", "true").
			WithWarning("the data disk %s is not encrypted, as it was formatted before this device was installed", disk)
	}
	count := readAttribute(host.Path(path.Join("/sys/fs/ext4", filepath.Base(block), "errors_count")))
	if count != "" && count != "0" {
		status = status.WithWarning("the data disk %s (%s, %s) may be failing: its filesystem's count of errors is %s",
			disk, mount.Source, r.Identity, count)
	}
	return plan.Report(status)
}

func awaitUnmount(mount mountinfo.Info) plan.Step {
	return plan.Report(sdk.Waiting("%s to be unmounted from %s, which is for a data disk", mount.Source, mount.Mountpoint))
}
