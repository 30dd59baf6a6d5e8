package kubeadm

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// askEtcd reads or writes the key "k".
func (n *testNode) askEtcd(verb, value string) (answer string) {
	n.t.Helper()
	local, err := localEtcd(n.t.Context(), n.Host())
	must(n.t, err)
	eventually(n.t, func() error {
		data, err := engine.Exchange(n.t.Context(), &http.Transport{TLSClientConfig: local.TLS}, http.MethodPost,
			"https://"+n.address.String()+":2379/v3/kv/"+verb, nil, []byte(`{"key": "aw==", "value": "`+encoded(value)+`"}`))
		answer = string(data)
		return err
	})
	return answer
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// finishChange repeats each part, as after a power cut just before it was struck from the record.
func (n *testNode) finishChange() {
	n.t.Helper()
	n.Apply(membershipName)
	wantText(n.t, n.Check(membershipName).Message, "the reboot")
	n.reboot()
	d := newDriver(sdk.Board{}, config{})
	for {
		pending, err := disk().Pending(n.t.Context(), n.Host())
		must(n.t, err)
		if pending == nil {
			return
		}
		for range 2 {
			must(n.t, d.cluster.Plan(n.t.Context(), n.Host(), *pending).Do())
		}
	}
}

func TestASnapshotRestoresOntoABlankDisk(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	old := s.blank("a").boot()
	old.askEtcd("put", "before")
	snapshot := old.ReadFile(strings.TrimSpace(old.Run("cluster", "snapshot")))

	n := s.blank("b")
	n.WriteFile("/key", old.Run("cluster", "snapshot-key"))
	middle := len(snapshot) / 2
	for _, spoiled := range []string{
		"", snapshot[:middle], snapshot[:len(snapshot)-4], snapshot[:middle] + "spoiled" + snapshot[middle+7:],
	} {
		if n.TryRun(spoiled, "cluster", "restore", "--identity", "/key", "-").Err == nil {
			t.Fatalf("%d spoiled bytes were accepted", len(spoiled))
		}
	}
	must(t, n.TryRun(snapshot, "cluster", "restore", "--identity", "/key", "-").Err)
	n.boot().wantMembers("b")
	wantText(t, n.askEtcd("range", ""), encoded("before"), `"revision":"100000000`)
	if storedCA(n.Host()) != storedCA(old.Host()) {
		t.Fatal("the CA was not restored")
	}
	n.askEtcd("put", "after")
	n.reboot()
	wantText(t, n.boot().askEtcd("range", ""), encoded("after"))
}

func TestASurvivorIsBroughtBack(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	b := s.node("b").boot()
	b.askEtcd("put", "kept")
	b.wantRefused("is running", "cluster", "restore", "--survivor")
	a.stopEtcd()
	b.wantRefused("a cluster answers at", "cluster", "restore", "--survivor")
	s.api.Close()
	b.Run("cluster", "restore", "--survivor")
	b.finishChange()
	b.boot().wantMembers("b")
	wantText(t, b.askEtcd("range", ""), encoded("kept"))
	if aside, _ := filepath.Glob(b.Path(etcdDir + "/" + nodestate.BackupDir + "/*/member/wal")); len(aside) != 1 {
		t.Fatalf("set aside: %q", aside)
	}
	a.Run("reset", "--yes") // the survivor has a quorum that does not list it
}

func TestScheduledSnapshotsAreRotated(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	manual := strings.TrimSpace(n.Run("cluster", "snapshot"))
	n.Describe("snapshots = {every = '1ns', keep = 2}")
	n.Apply(snapshotsName)
	n.Describe("snapshots.keep = 2")
	n.Converge(snapshotsName)
	files, _ := filepath.Glob(n.Path(snapshots.DefaultConfig().Dir + "/*"))
	if len(files) != 3 || files[0] != n.Path(manual) || strings.Contains(files[1], "-000001-") {
		t.Fatalf("got %q", files)
	}
}

func TestAStandaloneNodeGetsItsOwnClusterBack(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, n := s.node("a").boot(), s.blank("b").boot()
	n.askEtcd("put", "mine")
	wantOwnCluster := func() {
		t.Helper()
		n.finishChange()
		wantText(t, n.boot().askEtcd("range", ""), encoded("mine"))
	}

	n.give(s.dropIns["b"], "")
	n.wantWait(membershipName, "the cluster to answer")
	n.give(s.dropIns["b"], "give_up_after = '1ns'")
	wantOwnCluster()
	wantText(t, strings.Join(n.Check(membershipName).Warnings, ""), "rolled back")

	// This time the cluster is lost after the node has saved its state.
	s.serveAPI(a)
	n.give(s.dropIns["b"], "")
	n.finishChange()
	n.settle(membershipName, filesName)
	a.stopEtcd()
	n.give(s.dropIns["b"], "give_up_after = '1ns'")
	n.Apply(learnerName)
	wantOwnCluster()

	a.startEtcd()
	n.give(s.dropIns["b"], "")
	n.finishChange()
	n.boot().wantMembers("a b")
	n.leave()
	wantOwnCluster()
	a.wantMembers("a")
}

func TestAResetKeepsTheDropInAndSnapshots(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).node("a").boot()
	snapshot := strings.TrimSpace(n.Run("cluster", "snapshot"))
	n.wantRefused("--yes", "reset")
	n.Run("reset", "--yes")
	n.finishChange()
	for file, kept := range map[string]bool{
		snapshot: true, bootstrap.DropInDir + "/site.toml": true, databaseFile: false,
		backupDir: false, etcdDir + "/" + nodestate.BackupDir + "/reset": false,
	} {
		if _, err := os.Stat(n.Path(file)); (err == nil) != kept {
			t.Errorf("%s: %v", file, err)
		}
	}
}
