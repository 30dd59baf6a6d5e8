package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored returns a store that contains name = "gw-1", and that value's file.
func stored(t *testing.T) (*state.Store, string) {
	t.Helper()
	dir := t.TempDir()
	must(t, state.Open(dir).Plugin("node").Put(t.Context(), "name", []byte("gw-1")))
	return state.Open(dir), filepath.Join(dir, "plugins/node/name.json")
}

func TestValuesAreDurablePrivateAndPerOwner(t *testing.T) {
	store, path := stored(t)
	if value, err := store.Plugin("node").Get(t.Context(), "name"); err != nil || string(value) != "gw-1" {
		t.Errorf("got %q, %v", value, err)
	}
	if _, err := store.Plugin("other").Get(t.Context(), "name"); !errors.Is(err, sdk.ErrNotFound) {
		t.Errorf("another plugin got %v", err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	must(t, store.Plugin("node").Delete(t.Context(), "name"))
	if _, err := store.Plugin("node").Get(t.Context(), "name"); !errors.Is(err, sdk.ErrNotFound) ||
		len(store.Damage()) > 0 {
		t.Errorf("after deletion: %v, with damage %v", err, store.Damage())
	}
}

func TestFormatOneIsRead(t *testing.T) {
	store, path := stored(t)
	const released = `{"version":1,"sha256":"2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824",` +
		`"value":"aGVsbG8="}`
	must(t, os.WriteFile(path, []byte(released), 0o600))
	if value, err := store.Plugin("node").Get(t.Context(), "name"); err != nil || string(value) != "hello" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestDamagedValueComesBackFromItsBackup(t *testing.T) {
	for _, damage := range []string{"", `{"version":1,"sha`, `{"version":1,"sha256":"00","value":"eA=="}`} {
		store, path := stored(t)
		must(t, os.WriteFile(path, []byte(damage), 0o600))
		if value, err := store.Plugin("node").Get(t.Context(), "name"); err != nil || string(value) != "gw-1" {
			t.Errorf("after %q: got %q, %v", damage, value, err)
		}
		if kept, err := os.ReadFile(path + "_damaged"); err != nil || string(kept) != damage || len(store.Damage()) != 1 {
			t.Errorf("after %q: kept %q, %v, reported %v", damage, kept, err, store.Damage())
		}
	}
}

func TestUnreadableValueComesBackFromItsBackup(t *testing.T) {
	store, path := stored(t)
	must(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o700)))
	if value, err := store.Plugin("node").Get(t.Context(), "name"); err != nil || string(value) != "gw-1" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestValueDamagedTwiceIsReportedAndAbsent(t *testing.T) {
	store, path := stored(t)
	must(t, errors.Join(os.Truncate(path, 0), os.Truncate(path+"_spare", 0)))
	_, err := store.Plugin("node").Get(t.Context(), "name")
	if !errors.Is(err, sdk.ErrNotFound) || !strings.Contains(strings.Join(store.Damage(), ""), "beyond repair") {
		t.Errorf("got %v, reported %v", err, store.Damage())
	}
}

func TestNewerFormatIsNeitherReadNorOverwritten(t *testing.T) {
	store, path := stored(t)
	must(t, os.WriteFile(path, []byte(`{"version":2,"value":{}}`), 0o600))
	_, getErr := store.Plugin("node").Get(t.Context(), "name")
	for _, err := range []error{getErr, store.Plugin("node").Put(t.Context(), "name", nil)} {
		if err == nil || !strings.Contains(err.Error(), "has format 2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestKeyCannotLeaveItsFolder(t *testing.T) {
	store, _ := stored(t)
	for _, key := range []string{"", "../name", "a/b", ".hidden"} {
		if err := store.Host().Put(t.Context(), key, nil); !errors.Is(err, sdk.ErrPermanent) {
			t.Errorf("key %q: %v", key, err)
		}
	}
}

func TestOnlyARealChangeWakesReaders(t *testing.T) {
	store, _ := stored(t)
	bucket, wakes := store.Plugin("node"), 0
	_, err := bucket.Get(reads.With(t.Context(), reads.NewSet(func() { wakes++ })), "name")
	must(t, errors.Join(err,
		bucket.Put(t.Context(), "name", []byte("gw-1")), bucket.Put(t.Context(), "name", []byte("gw-2"))))
	if wakes != 1 {
		t.Errorf("%d wake-ups", wakes)
	}
}
