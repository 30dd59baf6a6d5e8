package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/bbolt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// imagesBackupFile is beside the blobs that it names, so that both go together.
	imagesBackupFile = contentDir + "/keelson-images.json"
	// The host puts this label on what it has imported, and imports that again.
	importedLabel, importedValue = "keelson.dev/image", "imported"
)

// bucket is a copy of one in meta.db, whose layout is v1/NAMESPACE/images/NAME
// and v1/NAMESPACE/content/blob/DIGEST.
type bucket struct {
	Values  map[string][]byte  `json:"values,omitempty"`
	Buckets map[string]*bucket `json:"buckets,omitempty"`
}

// ownImages returns the entries of the images that were pulled or loaded by
// hand, or nil for none. They are meta.db's if that part of it can be read, and
// are then kept as a backup copy. If not, they are that copy, which is not current.
func ownImages(host *sdk.Host, root string) (images *bucket, current bool) {
	backup := filepath.Join(root, imagesBackupFile)
	err := viewDatabase(filepath.Join(root, metadataDB), containsImages, func(top *bbolt.Bucket) error {
		images = readImages(top.Bucket([]byte("v1")))
		return nil
	})
	if current = err == nil; !current {
		data, _ := os.ReadFile(backup)
		if images = nil; json.Unmarshal(data, &images) != nil {
			return nil, false
		}
	} else if err := saveBackup(backup, images); err != nil {
		host.Log.Warn("cannot keep a backup list of containerd's images", "cause", err) // the disk may be full
	}
	images.dropAbsentBlobs(root)
	return images, current
}

func saveBackup(file string, images *bucket) error {
	if images == nil {
		return durable.Remove(file)
	}
	data, err := json.Marshal(images)
	if err != nil {
		return err
	}
	return durable.WriteFile(file, data, 0o600)
}

// containsImages picks the buckets that readImages opens.
func containsImages(path []string) bool {
	return path[0] == "v1" && (len(path) < 3 || path[2] == "images" || path[2] == "content")
}

// readImages takes every blob's entry: containerd collects those that no image needs.
func readImages(v1 *bbolt.Bucket) *bucket {
	if v1 == nil {
		return nil
	}
	all := &bucket{Values: map[string][]byte{"version": bytes.Clone(v1.Get([]byte("version")))}}
	all.Buckets = map[string]*bucket{}
	_ = v1.ForEachBucket(func(name []byte) error { // nothing in it fails
		namespace := v1.Bucket(name)
		images := copyBucket(namespace.Bucket([]byte("images")))
		maps.DeleteFunc(images.Buckets, func(name string, image *bucket) bool {
			// containerd names each image by its ID again when it starts.
			return strings.HasPrefix(name, "sha256:") ||
				string(image.at("labels").Values[importedLabel]) == importedValue
		})
		if len(images.Buckets) > 0 {
			content := copyBucket(namespace.Bucket([]byte("content")))
			delete(content.Buckets, "ingests")
			all.Buckets[string(name)] = &bucket{Buckets: map[string]*bucket{"images": images, "content": content}}
		}
		return nil
	})
	if len(all.Buckets) == 0 {
		return nil
	}
	return all
}

func copyBucket(from *bbolt.Bucket) *bucket {
	b := &bucket{Values: map[string][]byte{}, Buckets: map[string]*bucket{}}
	if from == nil {
		return b
	}
	cursor := from.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if inner := from.Bucket(key); inner != nil {
			b.Buckets[string(key)] = copyBucket(inner)
		} else {
			b.Values[string(key)] = bytes.Clone(value)
		}
	}
	return b
}

// at returns an empty bucket for one that is absent.
func (b *bucket) at(path ...string) *bucket {
	if b == nil {
		return &bucket{}
	} else if len(path) == 0 {
		return b
	}
	return b.Buckets[path[0]].at(path[1:]...)
}

// dropAbsentBlobs keeps an import from skipping a blob that has been collected since.
func (b *bucket) dropAbsentBlobs(root string) {
	for _, namespace := range b.at().Buckets {
		maps.DeleteFunc(namespace.at("content", "blob").Buckets, func(digest string, _ *bucket) bool {
			_, err := os.Stat(filepath.Join(root, contentDir, "blobs", strings.Replace(digest, ":", "/", 1)))
			return err != nil
		})
	}
}

// writeDatabase replaces meta.db in one step.
func (b *bucket) writeDatabase(file string) error {
	draft := file + ".new"
	if err := errors.Join(durable.MkdirAll(filepath.Dir(file), 0o711), durable.Remove(draft)); err != nil {
		return err
	}
	db, err := bbolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error { return b.put(tx.Cursor().Bucket(), "v1") })
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return durable.Rename(draft, file)
}

func (b *bucket) put(parent *bbolt.Bucket, name string) error {
	to, err := parent.CreateBucket([]byte(name))
	if err != nil {
		return err
	}
	for key, value := range b.at().Values {
		err = errors.Join(err, to.Put([]byte(key), value))
	}
	for key, inner := range b.at().Buckets {
		err = errors.Join(err, inner.put(to, key))
	}
	return err
}
