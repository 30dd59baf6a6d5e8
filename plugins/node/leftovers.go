package node

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/durable"
)

const (
	cniState   = "/var/lib/cni"
	cniResults = cniState + "/results"
	// rebuiltFile is in memory, and says for one boot why containerd's store was emptied.
	rebuiltFile = sdk.RunDir + "/node/containerd-rebuilt"
	// damagedDir keeps the databases of the last store that was emptied.
	damagedDir = ".set-aside"
)

// dropCNIState forgets the last boot's pods. An empty record would keep its pod
// from ever being removed, or its address from ever being given out again.
func dropCNIState(host *sdk.Host) error {
	if err := os.RemoveAll(host.Path(cniResults)); err != nil {
		return err
	}
	records, _ := filepath.Glob(host.Path(cniState) + "/*/*") // the patterns are well-formed
	leases, _ := filepath.Glob(host.Path(cniState) + "/networks/*/*")
	var errs []error
	for _, file := range slices.Concat(records, leases) {
		_, notAddress := netip.ParseAddr(filepath.Base(file))
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && (info.Size() == 0 || notAddress == nil) {
			errs = append(errs, os.Remove(file))
		}
	}
	return errors.Join(errs...)
}

// containerdStore is containerd's folder, while containerd does not run. After a
// boot nothing in it is irreplaceable: containers are new, and images are in archives.
type containerdStore string

func (s containerdStore) databases(snapshotter string) []string {
	return []string{"io.containerd.metadata.v1.bolt/meta.db", "io.containerd.snapshotter.v1." + snapshotter + "/metadata.db"}
}

// mend empties the store if one of its databases is damaged, since containerd
// would crash on it for ever, or make snapshots in the folders of lost ones.
func (s containerdStore) mend(host *sdk.Host, snapshotter string) error {
	root := host.Path(string(s))
	for _, name := range s.databases(snapshotter) {
		database := filepath.Join(root, name)
		damage := findDamage(database)
		if damage == nil {
			continue
		}
		note := fmt.Sprintf("%s/%s was damaged (%v), so containerd's store was emptied and its images are imported again", s, name, damage)
		host.Log.Warn(note)
		if err := host.WriteFile(rebuiltFile, []byte(note), 0o600); err != nil {
			return err
		}
		return emptyStore(root, database)
	}
	return nil
}

// emptyStore moves the damaged database last: until then, it has the next boot start over.
func emptyStore(root, database string) error {
	home := filepath.Dir(database)
	for _, dir := range []string{root, home} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// Only containerd's own: the folder may be a filesystem's top.
			ours, _ := filepath.Match("io.containerd.*", entry.Name())
			if path := filepath.Join(dir, entry.Name()); (ours || dir == home) && path != home && path != database {
				if err := os.RemoveAll(path); err != nil {
					return err
				}
			}
		}
		if err := durable.Sync(dir); err != nil {
			return err
		}
	}
	if err := durable.MkdirAll(filepath.Join(root, damagedDir), 0o700); err != nil {
		return err
	}
	return durable.Rename(database, filepath.Join(root, damagedDir, filepath.Base(database)))
}

// findDamage reads a whole database. One that is absent or cannot be opened now is not damaged.
func findDamage(file string) (damage error) {
	// bbolt panics on a bad page, and faults on one beyond the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			damage = fmt.Errorf("%.100v", cause)
		}
	}()
	switch info, err := os.Stat(file); {
	case err != nil:
		return nil //nolint:nilerr // containerd will say what is wrong
	case info.Size() < int64(2*os.Getpagesize()):
		return errors.New("it is cut short")
	}
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable || errors.Is(err, bolterrors.ErrTimeout) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it was only read
	return db.View(func(tx *bbolt.Tx) error { return walkBucket(tx.Cursor().Bucket()) })
}

func walkBucket(bucket *bbolt.Bucket) error {
	return bucket.ForEachBucket(func(name []byte) error { return walkBucket(bucket.Bucket(name)) })
}
