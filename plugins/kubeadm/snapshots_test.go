package kubeadm

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

func (n *testNode) unpack(snapshot, dir string) error {
	return snapshots.Read(n.Host(), snapshot, func(plain io.Reader) error { return unpack(plain, dir) })
}

func (n *testNode) snapshot() string { return strings.TrimSpace(n.Run("cluster", "snapshot")) }

func (n *testNode) snapshots(kind string) []string { return defaults().Snapshots.List(n.Host(), kind) }

// writeOften takes the revision past that of a cluster that has just begun.
func (n *testNode) writeOften(value string) {
	for range 100 {
		n.askEtcd("put", value)
	}
}

func (n *testNode) change(command string, args ...string) {
	n.t.Helper()
	n.Run(command, args...)
	n.finishChange()
	n.boot()
}

// loseData has the node start with no data, and repair that.
func (n *testNode) loseData() {
	n.reboot()
	must(n.t, os.RemoveAll(n.Path(etcdDir+"/member")))
}

func (n *testNode) wantRepairedTo(value string) {
	n.t.Helper()
	n.loseData()
	n.Apply(membershipName)
	wantText(n.t, n.boot().askEtcd("range", ""), encoded(value))
}

func (n *testNode) wantNoRepair() {
	n.t.Helper()
	n.loseData()
	wantText(n.t, fmt.Sprint(n.TryApply(membershipName)), "no good snapshot of this cluster")
}

// asLastRelease leaves the snapshots that it takes plain and unrecorded.
func (n *testNode) asLastRelease(take func()) {
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	take()
	must(n.t, store.RemoveWithBackup(n.Host(), historyFile))
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
}

func TestARepairPassesOverSnapshotsFromBeforeAReset(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).node("a").boot()
	n.writeOften("before the reset")
	n.snapshot()
	n.change("reset", "--yes")
	n.askEtcd("put", "after the reset")
	n.snapshot()
	n.wantRepairedTo("after the reset")

	n.change("reset", "--yes")
	n.spoilEtcd("wal/*.wal", emptied)
	n.awaitRepair()
	wantText(t, n.askEtcd("range", ""), encoded("latest"))
	n.wantNoRepair()
}

func TestARepairDoesNotUndoARestore(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	n.askEtcd("put", "good")
	good := n.snapshot()
	n.writeOften("regretted")
	n.snapshot()
	n.change("cluster", "restore", good)
	n.wantRepairedTo("good")
}

func TestSnapshotsStillCountAfterARepair(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	n.askEtcd("put", "saved")
	n.snapshot()
	n.spoilEtcd("wal/*.wal", emptied)
	n.awaitRepair()
	n.Converge(snapshotsName)
	n.wantRepairedTo("saved")
}

func TestTheLastReleasesSnapshotsAreToldApart(t *testing.T) {
	t.Parallel()
	for name, sorted := range map[string]bool{"by a running etcd": true, "with no etcd to ask": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTestSite(t).node("a").boot()
			n.asLastRelease(func() {
				n.writeOften("before the reset")
				n.snapshot()
				n.change("reset", "--yes")
				n.askEtcd("put", "after the reset")
				n.snapshot()
			})
			if sorted {
				n.settle(snapshotsName)
			}
			n.wantRepairedTo("after the reset")
		})
	}
}

func TestARepairBringsNoReplacedAuthorityBack(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	stolen := storedCA(n.Host())
	hold := func(files map[string]string) {
		for name, content := range files {
			n.WriteFile(path.Join(pkiDir, name), content)
			n.WriteFile(path.Join(backupDir, name), content)
		}
	}
	next, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	n.askEtcd("put", "under the old CA")
	n.snapshot()

	// Half-way, the node signs with the new CA and still trusts the old.
	hold(map[string]string{"ca.key": next["ca.key"], "ca.crt": next["ca.crt"] + stolen})
	n.askEtcd("put", "under the new CA")
	n.settle(snapshotsName)
	fresh := n.snapshots("scheduled")
	if len(fresh) != 1 {
		t.Fatalf("want a snapshot as soon as the CA has changed, got %q", fresh)
	}
	hold(map[string]string{"ca.crt": next["ca.crt"]})
	n.wantRepairedTo("under the new CA")
	if storedCA(n.Host()) != next["ca.crt"] {
		t.Error("the old CA is trusted again")
	}

	// Secrets in the snapshot may be under a key that is made from the old token signer.
	hold(map[string]string{"sa.key": next["sa.key"], "sa.pub": next["sa.pub"]})
	n.wantNoRepair()
}

func TestABlankClustersSnapshotsDisplaceNoneOfTheOld(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).node("a").boot()
	takeSome := func() {
		n.Describe("snapshots = {every = '1ns', keep = 2}\n" + n.table)
		n.Apply(snapshotsName)
		n.Describe("snapshots.keep = 2\n" + n.table)
		n.settle(snapshotsName)
		for range 3 {
			_, err := newDriver(n.Board, defaults()).snapshotBeforeUpgrade(t.Context(), n.Host(), attempt{})
			must(t, err)
		}
	}
	takeSome()
	old := n.snapshots("*")
	n.change("reset", "--yes")
	takeSome()
	now := n.snapshots("*")
	if len(old) != 4 || len(now) != 8 || slices.ContainsFunc(old, func(file string) bool { return !n.has(file) }) {
		t.Errorf("before the reset there were\n%q, and now there are\n%q", old, now)
	}
}
