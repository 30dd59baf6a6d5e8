package localstorage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	systemDir = "/var/lib/" + name
	// partialPrefix marks a folder that is half made or half erased. No volume ever has such a one.
	partialPrefix = ".partial-"
)

var (
	volumeName = regexp.MustCompile(`^pvc-[0-9a-z-]+$`)
	diskName   = regexp.MustCompile(`^[a-z0-9-]*$`)
)

// place is a disk that has volumes on it: a data disk by its name, or [systemDisk].
type place string

const systemDisk place = ""

func (p place) valid() bool { return diskName.MatchString(string(p)) }

func (p place) dir() string {
	if p == systemDisk {
		return systemDir
	}
	return datadisk.LocalStorage.Folder(string(p))
}

func (p place) folder(name string) string { return path.Join(p.dir(), name) }

// makeFolder lets any user write there, as an emptyDir does. The parent keeps the device's own users out.
func (p place) makeFolder(host *sdk.Host, volume string) error {
	partial := host.Path(p.folder(partialPrefix + volume))
	if err := durable.MkdirAll(host.Path(p.dir()), 0o700); err != nil {
		return err
	}
	err := errors.Join(os.Chmod(host.Path(p.dir()), 0o700),
		os.MkdirAll(partial, 0o700), os.Chmod(partial, 0o777), durable.Sync(partial))
	if err != nil {
		return err
	}
	return durable.Rename(partial, host.Path(p.folder(volume)))
}

// eraseFolder renames it first, so that a volume has all of its data or none.
func (p place) eraseFolder(host *sdk.Host, volume string) error {
	partial := p.folder(partialPrefix + volume)
	if err := durable.Rename(host.Path(p.folder(volume)), host.Path(partial)); err != nil {
		return err
	}
	return store.Erase(host, partial)
}

func (p place) freeSpace(host *sdk.Host) uint64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(host.Path(datadisk.MountPoint(string(p))), &stat) // one that fails has none
	return stat.Bavail * uint64(stat.Bsize)
}

// disks is what this node has on the disks that it can read now.
type disks struct {
	mounts mounttable.Table
	// folders has the names of the volumes' folders on each. partial has the others' paths.
	folders map[place][]string
	partial []string
	// unreadable says why each of the rest is left out.
	unreadable []error
}

func readDisks(host *sdk.Host) (disks, error) {
	mounts, err := mounttable.Read(host)
	if err != nil {
		return disks{}, err
	}
	d := disks{mounts: mounts, folders: map[place][]string{}}
	d.read(host, systemDisk)
	for _, mount := range mounts {
		if path.Dir(mount.Mountpoint) == datadisk.Dir {
			d.read(host, place(path.Base(mount.Mountpoint)))
		}
	}
	return d, nil
}

func (d *disks) read(host *sdk.Host, at place) {
	entries, err := os.ReadDir(host.Path(at.dir()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.unreadable = append(d.unreadable, err)
		return
	}
	d.folders[at] = nil
	for _, entry := range entries {
		if entry.IsDir() && volumeName.MatchString(entry.Name()) {
			d.folders[at] = append(d.folders[at], entry.Name())
		} else if strings.HasPrefix(entry.Name(), partialPrefix) {
			d.partial = append(d.partial, at.folder(entry.Name()))
		}
	}
}

func (d disks) isPresent(at place) bool {
	_, present := d.folders[at]
	return present
}

func (d disks) has(at place, volume string) bool { return slices.Contains(d.folders[at], volume) }

func (d disks) find(volume string) (place, bool) {
	for _, at := range d.places() {
		if d.has(at, volume) {
			return at, true
		}
	}
	return "", false
}

func (d disks) places() []place { return slices.Sorted(maps.Keys(d.folders)) }

// choose picks the disk for a new volume. The system disk never stands in for a data disk that is missing.
func (d disks) choose(host *sdk.Host, handed []string, wanted string) (place, error) {
	if wanted != "" && !slices.Contains(handed, wanted) {
		return "", fmt.Errorf("its class asks for the disk %q, which [plugins.disks] does not give to %s here", wanted, name)
	} else if wanted != "" {
		handed = []string{wanted}
	}
	if len(handed) == 0 {
		return systemDisk, d.checkWritable(systemDisk)
	}
	var usable []place
	var why error
	for _, disk := range handed {
		if why = d.checkWritable(place(disk)); why == nil {
			usable = append(usable, place(disk))
		}
	}
	if len(usable) == 0 {
		return "", why
	}
	return slices.MaxFunc(usable, func(a, b place) int { return cmp.Compare(a.freeSpace(host), b.freeSpace(host)) }), nil
}

func (d disks) checkWritable(at place) error {
	switch mount := d.mounts.Containing(at.dir()); {
	case !d.isPresent(at) && at != systemDisk:
		return fmt.Errorf(`the disk %s is not mounted: see "keelson why disk-%[1]s"`, at)
	case mount.FSType == "tmpfs" || mounttable.HasOption(mount, "ro"):
		return fmt.Errorf("%s is read-only or in memory: mount writable, persistent storage there", at.dir())
	}
	return nil
}

// isEmpty is false for a folder that cannot be read.
func isEmpty(host *sdk.Host, folder string) bool {
	return errors.Is(store.WithFile(host.Path(folder), func(dir *os.File) error {
		_, err := dir.Readdirnames(1)
		return err
	}), io.EOF)
}
