package etcd_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"keelson.dev/keelson/plugins/internal/etcd"
)

const revisions = 400

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDatabase returns the path and the content of a file laid out as etcd does it.
func newDatabase(t *testing.T) (string, []byte) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{NoFreelistSync: true, PageSize: 4096})
	must(t, err)
	var size int64
	must(t, db.Update(func(tx *bbolt.Tx) error {
		keys, err := tx.CreateBucket([]byte("key"))
		must(t, err)
		for revision := range uint64(revisions) {
			must(t, keys.Put(binary.BigEndian.AppendUint64(nil, revision+1), bytes.Repeat([]byte{'v'}, 100)))
		}
		_, err = tx.CreateBucket([]byte("meta"))
		return err
	}))
	must(t, db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	content, err := os.ReadFile(file)
	must(t, errors.Join(err, db.Close()))
	return file, content[:size]
}

func TestSalvageInPlaceKeepsEveryKey(t *testing.T) {
	file, _ := newDatabase(t)
	must(t, errors.Join(etcd.Salvage(file, file), etcd.Detach(file), etcd.Verify(file)))
	if revision, err := etcd.Revision(file); err != nil || revision != revisions {
		t.Errorf("the last revision is %d: %v", revision, err)
	}
	if left, _ := filepath.Glob(file + "?*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestATruncatedDatabaseIsRefusedAndKept(t *testing.T) {
	file, whole := newDatabase(t)
	for size := 2 * 4096; size < len(whole); size += 4096 {
		must(t, os.WriteFile(file, whole[:size], 0o600))
		if etcd.Verify(file) == nil || etcd.Salvage(file, file) == nil {
			t.Errorf("%d bytes of %d passed", size, len(whole))
		}
		if kept, _ := os.ReadFile(file); !bytes.Equal(kept, whole[:size]) {
			t.Errorf("the file of %d bytes changed", size)
		}
	}
}

// A page's header and its table of keys are where damage has bbolt panic.
func TestADamagedPageIsRefusedOrRepaired(t *testing.T) {
	file, whole := newDatabase(t)
	random := rand.New(rand.NewPCG(1, 1))
	refused := 0
	for range 100 {
		damaged := bytes.Clone(whole)
		at := (2+random.IntN(len(whole)/4096-2))*4096 + random.IntN(64)
		damaged[at] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(file, damaged, 0o600))
		if etcd.Verify(file) != nil || etcd.Salvage(file, file) != nil {
			refused++
		} else if err := etcd.Detach(file); err != nil {
			t.Errorf("damage at byte %d outlived the copy: %v", at, err)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestACycleOfPagesIsRefused(t *testing.T) {
	file, whole := newDatabase(t)
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true})
	must(t, err)
	var top, branch uint64
	must(t, errors.Join(db.View(func(tx *bbolt.Tx) error {
		top, branch = uint64(tx.Cursor().Bucket().Root()), uint64(tx.Bucket([]byte("key")).Root())
		return nil
	}), db.Close()))
	table, elements := int(branch)*4096+16, int(binary.NativeEndian.Uint16(whole[branch*4096+10:]))
	valueOf := func(bucket string) int {
		return int(top)*4096 + bytes.Index(whole[top*4096:], []byte(bucket)) + len(bucket)
	}
	for name, link := range map[string]struct {
		at    int
		value uint64
	}{
		"a branch is its own first child":    {table + 8, branch},
		"a branch is its own last child":     {table + 16*(elements-1) + 8, branch},
		"a bucket holds itself":              {valueOf("meta"), top},
		"an inline bucket has a branch page": {valueOf("meta") + 16 + 8, 1},
	} {
		damaged := bytes.Clone(whole)
		binary.NativeEndian.PutUint64(damaged[link.at:], link.value)
		must(t, os.WriteFile(file, damaged, 0o600))
		if _, err := etcd.Revision(file); err == nil || etcd.Verify(file) == nil || etcd.Salvage(file, file) == nil {
			t.Errorf("it passed though %s", name)
		}
	}
}
