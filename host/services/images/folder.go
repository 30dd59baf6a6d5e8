package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/platforms"
	"github.com/hashicorp/go-hclog"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/images/archive"
)

// reportEvery is how often a caller that waits hears of progress.
const reportEvery = 250 * time.Millisecond

// archiveName leaves out checksums, signatures, notes and staged copies.
var archiveName = regexp.MustCompile(`(?i)^[^.].*\.(tar|tgz|tzst|txz|oci|gz|zst|zstd|xz|bz2|lz4)$`)

// folder lists each archive once, and again when it changes.
type folder struct {
	dir, installedDir string

	life  context.Context
	log   hclog.Logger
	cache scanCache
	slots *semaphore.Weighted
	// bytesRead only grows, and is the progress of every scan.
	bytesRead atomic.Int64

	mu    sync.Mutex
	scans map[string]*scan
}

type scan struct {
	path  string
	stamp stamp
	done  chan struct{}
	found *archive.Archive
	err   error
}

// stamp tells a file from its earlier self, within one run of the host.
type stamp struct {
	layout            bool
	device, inode     uint64
	size              int64
	modified, changed syscall.Timespec
}

func newFolder(life context.Context, options Options) *folder {
	return &folder{
		dir: options.Dir, installedDir: options.InstalledDir, life: life, log: options.Log,
		cache: newScanCache(options.StateDir),
		slots: semaphore.NewWeighted(allProcessors),
	}
}

// catalog costs a stat per archive, once they have all been listed.
func (f *folder) catalog(ctx context.Context) (*catalog, error) {
	found := &catalog{dir: f.dir, byName: map[string]carried{}}
	scans, err := f.refresh()
	if found.absent = errors.Is(err, fs.ErrNotExist); err != nil && !found.absent {
		return nil, fmt.Errorf("list the image archives: %w", err)
	}
	for _, scan := range scans {
		if err := f.await(ctx, scan); err != nil {
			return nil, err
		}
		if scan.err != nil {
			found.unreadable = append(found.unreadable, fmt.Sprintf("%s cannot be read: %v", scan.path, scan.err))
		} else {
			found.add(scan.found)
		}
	}
	return found, nil
}

func (f *folder) await(ctx context.Context, scan *scan) error {
	for {
		select {
		case <-scan.done:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("read %s: %w", scan.path, context.Cause(ctx))
		case <-time.After(reportEvery):
			progress.Report(ctx, scan.path+" to be read", f.token())
		}
	}
}

func (f *folder) token() string { return "read " + strconv.FormatInt(f.bytesRead.Load(), 10) }

func (f *folder) refresh() ([]*scan, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	carried, err := pathsIn(f.dir)
	installed, _ := pathsIn(f.installedDir) // most devices have none
	var ordered []*scan
	current := map[string]*scan{}
	for _, path := range append(installed, carried...) {
		now, isArchive := stampOf(path)
		if !isArchive {
			continue
		}
		next := f.scans[path]
		if next == nil || next.stamp != now || next.worthRepeating() {
			next = &scan{path: path, stamp: now, done: make(chan struct{})}
			go f.run(next)
		}
		current[path], ordered = next, append(ordered, next)
	}
	f.scans = current
	return ordered, err
}

func pathsIn(dir string) (paths []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	return paths, err
}

// worthRepeating is true of a failure that may pass with the stamp unchanged: an
// I/O error, or a layout whose blobs were still arriving.
func (s *scan) worthRepeating() bool {
	select {
	case <-s.done:
		return s.err != nil && (!archive.IsDamage(s.err) || s.stamp.layout)
	default:
		return false
	}
}

// allProcessors is shared out anew to each scan, since their number follows the CPU mask.
const allProcessors = 1 << 20

func (f *folder) run(scan *scan) {
	defer close(scan.done)
	share := allProcessors / int64(runtime.GOMAXPROCS(0))
	if scan.err = f.slots.Acquire(f.life, share); scan.err != nil {
		return
	}
	defer f.slots.Release(share)
	key := f.cache.key(scan.path)
	if scan.found = f.cache.load(scan.path, key); scan.found != nil {
		return
	}
	advance := func(bytes int) { f.bytesRead.Add(int64(bytes)) }
	scan.found, scan.err = archive.Scan(f.life, scan.path, platforms.Default(), advance)
	if scan.err == nil && key == f.cache.key(scan.path) {
		if err := f.cache.save(scan.found, key); err != nil {
			f.log.Warn("the next boot will read an archive again", "archive", scan.path, "error", err)
		}
	}
}

// stampOf stamps a layout folder by its index. An archive that cannot be looked
// at has a blank stamp, and its scan says why.
func stampOf(path string) (now stamp, isArchive bool) {
	name := filepath.Base(path)
	isArchive = archiveName.MatchString(name)
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		_, layoutErr := os.Stat(filepath.Join(path, ocispec.ImageLayoutFile))
		info, err = os.Stat(filepath.Join(path, ocispec.ImageIndexFile))
		now.layout, isArchive = true, name[0] != '.' && (err == nil || layoutErr == nil)
	}
	if err != nil {
		return now, isArchive
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	return stamp{
		layout: now.layout, device: stat.Dev, inode: stat.Ino, size: stat.Size, modified: stat.Mtim, changed: stat.Ctim,
	}, isArchive
}
