package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// reserveFile reserves room for a boot on a full disk. Without any, the kubelet
	// cannot start, and so cannot evict the pod that filled it.
	reserveFile = sdk.StateDir + "/reserve"
	// wasWritableFile is in memory, so it lasts for one boot.
	wasWritableFile = sdk.RunDir + "/node/disk-was-writable"
	// fullBelow is the size of the file that etcd keeps ready for its log.
	fullBelow = 64 << 20
	// fewInodes would not start a handful of pods.
	fewInodes = 1000
	// diskPeriod is how often the disk is checked, since no event announces a change.
	diskPeriod = time.Minute
)

// disk checks the storage that a node cannot run without.
type disk struct {
	reserve     int64
	rebootAfter time.Duration

	mu          sync.Mutex
	failedSince time.Time
}

func (d *disk) component() sdk.Component {
	return sdk.Component{Name: diskName, Needs: []string{pathsName}, Stall: longStall, Apply: d.apply, Check: d.check}
}

// space is one filesystem.
type space struct {
	folder string
	free   int64
	// outOfInodes allows for the few that come and go on a disk that has run out.
	outOfInodes bool
	// refusal is why it takes no writes.
	refusal error
}

// spaceAt goes by the nearest folder that exists. It writes nothing.
func spaceAt(host *sdk.Host, folder string) (space, unix.Fsid, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(host.Path(folder), &stat)
	if errors.Is(err, fs.ErrNotExist) && folder != "/" {
		return spaceAt(host, path.Dir(folder))
	} else if err != nil {
		return space{}, stat.Fsid, fmt.Errorf("look at the filesystem of %s: %w", folder, err)
	}
	s := space{folder: folder, free: int64(stat.Bavail) * stat.Bsize}
	if s.outOfInodes = stat.Ffree < min(stat.Files/20, fewInodes); s.outOfInodes {
		s.free = 0
	}
	if stat.Flags&unix.ST_RDONLY != 0 {
		s.refusal = unix.EROFS
	}
	return s, stat.Fsid, nil
}

// spaces returns each filesystem once, Keelson's own first.
func spaces(host *sdk.Host) ([]space, error) {
	var all []space
	seen := map[unix.Fsid]bool{}
	for _, folder := range []string{sdk.StateDir, containerdRoot, "/var/lib/kubelet", "/var/lib/etcd"} {
		// Not every node has the others, and /var/lib itself may be read-only.
		if _, err := os.Stat(host.Path(folder)); err != nil && folder != sdk.StateDir {
			continue
		}
		s, id, err := spaceAt(host, folder)
		if err != nil {
			return nil, err
		}
		if !seen[id] || s.refusal != nil {
			all, seen[id] = append(all, s), true
		}
	}
	// After an error, ext4 on a newer kernel refuses writes and still calls itself writable.
	if file, err := os.OpenFile(host.Path(reserveFile), os.O_WRONLY, 0); err == nil {
		_ = file.Close() // nothing was written
	} else if cause, _ := errors.AsType[unix.Errno](err); cause == unix.EROFS || cause == unix.EIO {
		all[0].refusal = cause
	}
	return all, nil
}

func firstRefusing(all []space) *space {
	for _, s := range all {
		if s.refusal != nil {
			return &s
		}
	}
	return nil
}

// rebootIsDue is never true of a disk that was read-only from the start, so reboots cannot loop.
func (d *disk) rebootIsDue(host *sdk.Host, failed bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := os.Stat(host.Path(wasWritableFile)); err != nil || !failed || d.rebootAfter == 0 {
		d.failedSince = time.Time{}
		return false
	}
	if d.failedSince.IsZero() {
		d.failedSince = time.Now()
	}
	return time.Since(d.failedSince) >= d.rebootAfter
}

// lacksReserve waits for ample room, or the reserve would fill the disk again.
func (d *disk) lacksReserve(host *sdk.Host, own space) bool {
	info, err := os.Stat(host.Path(reserveFile))
	return (err != nil || info.Size() != d.reserve) && own.free >= fullBelow+2*d.reserve
}

func (d *disk) apply(ctx context.Context, host *sdk.Host) error {
	all, err := spaces(host)
	if err != nil {
		return err
	}
	if failed := firstRefusing(all); d.rebootIsDue(host, failed != nil) {
		return host.Power.Reboot(ctx, fmt.Sprintf("%s stopped taking writes (%v), and a boot checks the filesystem",
			failed.folder, failed.refusal))
	} else if failed != nil {
		return nil
	}
	if err := host.WriteFile(wasWritableFile, nil, 0o600); err != nil {
		return err
	}
	if d.lacksReserve(host, all[0]) {
		if err := d.makeReserve(host); err != nil {
			return err
		}
	}
	// While pods run, whichever filled the disk would only take the reserve too.
	return beforeFirstStart(ctx, host, containerdService, "reserve", func() error {
		if all[0].free >= fullBelow {
			return nil
		}
		host.Log.Warn("the disk is full; giving up the reserve so that the node can start", "file", reserveFile)
		return releaseReserve(host)
	})
}

func (d *disk) makeReserve(host *sdk.Host) error {
	if err := durable.MkdirAll(host.Path(sdk.StateDir), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(host.Path(reserveFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	// Not every filesystem can preallocate, and the node does not depend on it.
	if err := unix.Fallocate(int(file.Fd()), 0, 0, max(d.reserve, 1)); err != nil {
		host.Log.Warn("cannot reserve room", "file", reserveFile, "cause", err)
	}
	return errors.Join(file.Truncate(d.reserve), file.Sync(), file.Close())
}

// releaseReserve keeps the file, by which a failed filesystem is noticed.
func releaseReserve(host *sdk.Host) error {
	if err := os.Truncate(host.Path(reserveFile), 0); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return durable.Sync(host.Path(reserveFile)) // or the room is not free yet
}

func (d *disk) check(_ context.Context, host *sdk.Host) (sdk.Status, error) {
	all, err := spaces(host)
	if err != nil {
		return sdk.Status{}, err
	}
	failed := firstRefusing(all)
	switch {
	case d.rebootIsDue(host, failed != nil):
		return sdk.Drifted("%s has taken no writes for %s", failed.folder, d.rebootAfter), nil
	case failed != nil:
		return sdk.Waiting("%s to take writes (%v): mount writable storage there, or see dmesg for errors of the disk",
			failed.folder, failed.refusal).
			WithRecheck(time.Second), nil
	case d.lacksReserve(host, all[0]):
		return sdk.Drifted("there is room for %s", reserveFile), nil
	}
	status := sdk.Ready().WithRecheck(diskPeriod)
	for _, s := range all {
		if s.free < fullBelow+d.reserve {
			status = status.WithWarning("the disk that holds %s is full: "+
				"pods will be evicted and writes may fail until room is made", s.folder).
				WithRecheck(5 * time.Second)
		}
	}
	return status, nil
}
