package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"keelson.dev/keelson/plugins/internal/boltdb"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	// rebuiltFile is in memory, and says for one boot why containerd's store was rebuilt.
	rebuiltFile = sdk.RunDir + "/node/containerd-rebuilt"
	// damagedDir keeps the database that was last found damaged.
	damagedDir = ".set-aside"
	metadataDB = "io.containerd.metadata.v1.bolt/meta.db"
	contentDir = "io.containerd.content.v1.content"
)

// containerdStore is containerd's folder, while containerd does not run. After a
// boot its containers are dead, and its snapshots can be unpacked again. Only
// the images that no archive carries cannot be replaced.
type containerdStore string

func (s containerdStore) databases(snapshotter string) []string {
	return []string{metadataDB, "io.containerd.snapshotter.v1." + snapshotter + "/metadata.db"}
}

// repair rebuilds the store if one of its databases is damaged, since containerd
// would crash on it for ever, or make snapshots in the folders of lost ones.
func (s containerdStore) repair(host *sdk.Host, snapshotter string) error {
	root := host.Path(string(s))
	images, current := ownImages(host, root)
	for _, name := range s.databases(snapshotter) {
		database := filepath.Join(root, name)
		damage := findDamage(database)
		if damage == nil {
			continue
		}
		note := fmt.Sprintf("%s/%s was damaged (%v), so containerd's store was rebuilt from its images",
			s, name, damage)
		if !current {
			note += "; any that were pulled or loaded by hand in the last boot are gone"
		}
		host.Log.Warn(note)
		if err := host.WriteFile(rebuiltFile, []byte(note), 0o600); err != nil {
			return err
		}
		return rebuildStore(root, database, images)
	}
	return nil
}

// rebuildStore replaces the damaged database last: until then, it has the next boot start over.
func rebuildStore(root, database string, images *bucket) error {
	metadata, quarantined := filepath.Join(root, metadataDB), filepath.Join(root, damagedDir, filepath.Base(database))
	if err := emptyStore(root, database, images != nil); err != nil {
		return err
	}
	if err := durable.MkdirAll(filepath.Dir(quarantined), 0o700); err != nil {
		return err
	}
	if err := durable.Remove(quarantined); err != nil {
		return err
	}
	if err := os.Link(database, quarantined); err != nil {
		return err
	}
	if images == nil {
		if err := durable.Remove(metadata); err != nil {
			return err
		}
	} else if err := images.writeDatabase(metadata); err != nil || database == metadata {
		return err
	}
	return durable.Remove(database)
}

// emptyStore deletes all but the damaged database, meta.db and, if asked, the blobs.
func emptyStore(root, database string, keepBlobs bool) error {
	home := filepath.Dir(database)
	stays := map[string]bool{
		home: true, database: true,
		filepath.Join(root, filepath.Dir(metadataDB)): true, filepath.Join(root, contentDir): keepBlobs,
	}
	for _, dir := range []string{root, home} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// Only containerd's own: the folder may be a filesystem's top.
			ours := dir == home || strings.HasPrefix(entry.Name(), "io.containerd.")
			if path := filepath.Join(dir, entry.Name()); ours && !stays[path] {
				if err := os.RemoveAll(path); err != nil {
					return err
				}
			}
		}
		if err := durable.Sync(dir); err != nil {
			return err
		}
	}
	return nil
}

// errDamaged marks what is wrong with a database itself, and not with the machine that reads it.
var errDamaged = errors.New("damaged")

// findDamage reads a whole database. One that is absent or cannot be opened now is not damaged.
func findDamage(file string) error {
	if err := viewDatabase(file, everyBucket, walkBucket); errors.Is(err, errDamaged) {
		return err
	}
	return nil
}

func everyBucket([]string) bool { return true }

// viewDatabase is told which buckets view opens.
func viewDatabase(file string, opens func(path []string) bool, view func(top *bbolt.Bucket) error) (err error) {
	// bbolt panics on a bad page, and faults on one beyond the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = errkind.Mark(fmt.Errorf("%.100v", cause), errDamaged)
		}
	}()
	if info, err := os.Stat(file); err != nil {
		return err
	} else if info.Size() < int64(2*os.Getpagesize()) {
		return errkind.Mark(errors.New("it is cut short"), errDamaged)
	}
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) ||
		errors.Is(err, bolterrors.ErrVersionMismatch) {
		return errkind.Mark(err, errDamaged)
	} else if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it was only read
	return db.View(func(tx *bbolt.Tx) error {
		err := boltdb.RequireTreeIn(tx, opens)
		if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Op == "open" {
			return err
		} else if err != nil {
			return errkind.Mark(err, errDamaged)
		}
		return view(tx.Cursor().Bucket())
	})
}

func walkBucket(bucket *bbolt.Bucket) error {
	return bucket.ForEachBucket(func(name []byte) error { return walkBucket(bucket.Bucket(name)) })
}
