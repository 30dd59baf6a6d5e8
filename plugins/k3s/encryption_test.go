package k3s

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const deviceKey = sdk.StateDir + "/snapshot-key/identity.txt"

func withData(t *testing.T, table string) node {
	n := newNode(t, table)
	n.boot()
	n.WriteFile(sqliteFile, "objects")
	return n
}

func (n node) snapshot() string { return strings.TrimSpace(n.Run("cluster", "snapshot")) }

func (n node) snapshots() []string { return defaults().Snapshots.List(n.Host(), "*") }

func (n node) setOnTrial(onTrial bool) {
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, fmt.Sprint(onTrial))
}

// isPlain reads a snapshot as a release without encryption does.
func (n node) isPlain(file string) bool {
	return archive().Unpack(strings.NewReader(n.ReadFile(file)), n.t.TempDir()) == nil
}

func (n node) wantRestored() {
	n.t.Helper()
	n.reboot("")
	if n.boot(); n.ReadFile(sqliteFile) != "objects" {
		n.t.Errorf("the datastore holds %q", n.ReadFile(sqliteFile))
	}
}

func newIdentity(t *testing.T) *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	return identity
}

func TestWithAnEmptyConfigASnapshotSaysWhatItNeeds(t *testing.T) {
	n := withData(t, "")
	taken := n.TryRun("", "cluster", "snapshot")
	file := strings.TrimSpace(taken.Stdout)
	if n.isPlain(file) {
		t.Fatal("the snapshot is in the clear")
	}
	wantText(t, file, "needs-device-key")
	wantText(t, taken.Stderr, "keelson cluster snapshot-key")
	wantText(t, fmt.Sprint(n.Check(snapshotsName).Warnings), "keelson cluster snapshot-key")

	replacement := newNode(t, "")
	replacement.WriteFile("/copy", n.ReadFile(file))
	wantError(t, replacement.TryRun("", "cluster", "restore", "/copy").Err, "nothing has changed", "--identity")
	key := n.Run("cluster", "snapshot-key")
	must(t, replacement.TryRun(key, "cluster", "restore", "/copy", "--identity", "-").Err)
	replacement.wantRestored()
	if warnings := n.Check(snapshotsName).Warnings; len(warnings) > 0 {
		t.Errorf("with the key saved: %q", warnings)
	}
}

func TestTheBoardsKeyOpensASnapshot(t *testing.T) {
	n, owner := withData(t, ""), newIdentity(t)
	n.snapshot()
	n.configure(fmt.Sprintf("snapshots.recipients = [%q]", owner.Recipient()))
	n.Converge(snapshotsName) // the earlier one is of no use to the owner
	file := n.snapshots()[1]
	plain, err := age.Decrypt(strings.NewReader(n.ReadFile(file)), owner)
	must(t, err)
	must(t, archive().Unpack(plain, t.TempDir()))

	replacement := newNode(t, "")
	restore := func(key string) error {
		replacement.WriteFile("/key", key)
		return replacement.TryRun(n.ReadFile(file), "cluster", "restore", "--identity", "/key", "-").Err
	}
	wantError(t, restore(newIdentity(t).String()), "other keys than those of --identity")
	wantError(t, restore(owner.Recipient().String()), "as age-keygen writes them")
	secret := owner.String()[16:60]
	for _, err := range []error{
		restore(owner.String()[:70]), restore("key: " + owner.String()),
		replacement.TryRun("", "cluster", "restore", "--identity", owner.String(), "-").Err,
	} {
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("want a refusal without the key, got %v", err)
		}
	}
	must(t, restore("\ufeff# saved on Windows\r\n"+owner.String()+" \r\n"))
	replacement.wantRestored()
	if strings.Contains(replacement.Log(), secret) {
		t.Error("the key is in the log")
	}
}

func TestBadRecipientsAreRefused(t *testing.T) {
	n, key := newNode(t, ""), newIdentity(t)
	for recipient, want := range map[string]string{
		key.Recipient().String()[:61]: "must be a public key", "": "must be a public key",
		"ssh-ed25519 AAAA": "must be a public key", "age1pq1abc": "post-quantum", key.String(): "is a secret key",
	} {
		_, err := n.TryDescribe(fmt.Sprintf("snapshots.recipients = [%q]", recipient))
		if wantError(t, err, "recipients", want); strings.Contains(err.Error(), key.String()) {
			t.Error("the secret key is quoted")
		}
	}
}

func TestADeviceRestoresItsOwnAfterAResetAndWithOneKeyDamaged(t *testing.T) {
	n := withData(t, "")
	file, key := n.snapshot(), n.ReadFile(deviceKey)
	for _, damaged := range []string{deviceKey, store.BackupOf(deviceKey)} {
		n.WriteFile(damaged, key[:40]+strings.Repeat("Q", 34)+"\n")
		n.Converge(snapshotsName)
		if info, err := os.Stat(n.Path(damaged)); err != nil || info.Mode() != 0o600 || n.ReadFile(damaged) != key {
			t.Fatalf("%s was not mended: %v", damaged, err)
		}
	}
	n.Run("reset", "--yes")
	n.reboot("")
	n.boot()
	n.WriteFile(deviceKey, "")
	n.Run("cluster", "restore", file)
	n.wantRestored()
}

func TestSnapshotsStayPlainUntilTheCommit(t *testing.T) {
	n := withData(t, "")
	n.setOnTrial(true)
	const foreign = sdk.StateDir + "/snapshots/photos-2024.tar.gz"
	n.WriteFile(foreign, "photos")
	file := n.snapshot()
	taken := time.Now().Add(-time.Hour).Truncate(time.Second)
	must(t, os.Chtimes(n.Path(file), taken, taken))
	content := n.ReadFile(file)
	if n.Converge(snapshotsName); !strings.HasSuffix(file, "Z.tar.gz") || !n.isPlain(file) || n.has(deviceKey) {
		t.Fatal("the older release could not use it")
	}
	replacement := newNode(t, "")
	must(t, replacement.TryRun(content, "cluster", "restore", "-").Err)
	replacement.wantRestored()

	n.setOnTrial(false)
	n.configure("snapshots.every = '0s'")
	n.Converge(snapshotsName)
	encrypted := n.snapshots()[0]
	info, err := os.Stat(n.Path(encrypted))
	must(t, err)
	if n.has(file) || n.isPlain(encrypted) || !info.ModTime().Equal(taken) || n.ReadFile(foreign) != "photos" {
		t.Fatalf("after the commit there are %q", n.snapshots())
	}
	// A cut has left both.
	n.WriteFile(file, content)
	if n.Converge(snapshotsName); n.has(file) {
		t.Error("the plain one is left")
	}
	must(t, snapshots.Read(n.Host(), encrypted, func(plain io.Reader) error {
		if got, err := io.ReadAll(plain); string(got) != content {
			return fmt.Errorf("its content has changed (%w)", err)
		}
		return nil
	}))

	n.setOnTrial(true)
	if n.isPlain(n.snapshot()) {
		t.Error("a later trial takes them in the clear")
	}
}

func TestAWorkerEncryptsTheSnapshotsOfItsOwnTime(t *testing.T) {
	n := withData(t, "")
	n.setOnTrial(true)
	file := n.snapshot()
	n.setOnTrial(false)
	n.Board.Node.Role, n.Board.Cluster.Endpoint = sdk.Worker, "192.0.2.9:6443"
	n.configure("")
	if n.Converge(snapshotsName); n.has(file) || len(n.snapshots()) != 1 {
		t.Errorf("there are %q", n.snapshots())
	}
}

func TestAResetClustersSnapshotsAreNotRotatedAway(t *testing.T) {
	n := withData(t, "")
	takeSome := func() {
		n.configure("snapshots = {every = '1ns', keep = 2}")
		n.Apply(snapshotsName)
		n.configure("snapshots.keep = 2")
		n.Converge(snapshotsName)
	}
	takeSome()
	old := n.snapshots()
	n.Run("reset", "--yes")
	n.reboot("")
	n.boot()
	n.WriteFile(sqliteFile, "nothing")
	takeSome()
	all, _ := filepath.Glob(n.Path(path.Dir(old[0]) + "/*"))
	if len(all) != 4 || !n.has(old[0]) || !n.has(old[1]) {
		t.Errorf("before the reset there were %q, and now there are %q", old, all)
	}
}
