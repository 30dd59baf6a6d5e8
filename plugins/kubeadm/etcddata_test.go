package kubeadm

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk"
)

// startLoggedEtcd runs etcd as a pod that logs, and snapshots its log early as it does in time.
func (n *testNode) startLoggedEtcd(flags ...string) {
	n.t.Helper()
	ctx, cancel := context.WithCancel(n.t.Context())
	command := exec.CommandContext(ctx, program(n.t, "etcd"),
		append(n.etcdArgs(), append(flags, "--snapshot-count=10")...)...)
	output, err := command.StderrPipe()
	must(n.t, err)
	// Outside the root, since the kit would take etcd's writes for the plugin's.
	logs := n.t.TempDir()
	must(n.t, os.MkdirAll(n.Path("/var/log/pods"), 0o755))
	must(n.t, os.Symlink(logs, n.Path("/var/log/pods/kube-system_etcd-a_"+filepath.Base(logs))))
	must(n.t, os.Mkdir(logs+"/etcd", 0o755))
	log, err := os.Create(logs + "/etcd/0.log")
	must(n.t, err)
	must(n.t, command.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			_, _ = fmt.Fprintln(log, "2026-01-01T00:00:00Z stderr F", lines.Text())
		}
		_, _ = command.Wait(), log.Close()
	}()
	n.stopEtcd = func() {
		cancel()
		<-ended
	}
	n.t.Cleanup(n.stopEtcd)
}

// spoilEtcd writes to the node's data, cuts its power, spoils the files that match and starts etcd on them.
func (n *testNode) spoilEtcd(pattern string, spoil func([]byte) []byte) {
	n.t.Helper()
	n.stopEtcd()
	n.startLoggedEtcd()
	for range 60 {
		n.askEtcd("put", "latest")
	}
	n.reboot()
	files, _ := filepath.Glob(n.Path(etcdDir + "/member/" + pattern))
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(n.t, err)
		if content = spoil(content); content == nil {
			must(n.t, os.RemoveAll(filepath.Dir(file)))
		} else {
			must(n.t, os.WriteFile(file, content, 0o600))
		}
	}
	n.settle(membershipName, filesName)
	if n.Check(etcdDataName).Ready {
		n.startLoggedEtcd()
	}
}

func (n *testNode) awaitRepair() {
	n.t.Helper()
	eventually(n.t, func() error {
		applyErr := n.TryApply(etcdDataName)
		_, err := os.Stat(n.Path(disk().ChangeFile()))
		return errors.Join(applyErr, err)
	})
	n.finishChange()
	n.boot()
}

func emptied([]byte) []byte { return []byte{} }

func overwritten(from, count int) func([]byte) []byte {
	return func(content []byte) []byte {
		copy(content[from:], bytes.Repeat([]byte{0x5a}, count))
		return content
	}
}

// withValueSpoiled leaves the records' lengths whole.
// etcd takes a spoiled length for the end of its log, which is then behind.
func withValueSpoiled(log []byte) []byte {
	return overwritten(bytes.Index(log, []byte("latest")), 6)(log)
}

func TestALoneEtcdThatCannotStartGetsTheLatestGoodData(t *testing.T) {
	t.Parallel()
	const ownData, snapshotData = "its database alone", "manual-000001"
	for name, c := range map[string]struct {
		files  string
		spoil  func([]byte) []byte
		source string
	}{
		"an empty database":   {"snap/db", emptied, snapshotData},
		"half a database":     {"snap/db", func(db []byte) []byte { return db[:3*4096] }, snapshotData},
		"a database of noise": {"snap/db", overwritten(0, 8192), snapshotData},
		"an empty log":        {"wal/*.wal", emptied, ownData},
		"a spoiled value":     {"wal/*.wal", withValueSpoiled, ownData},
		"a spoiled record":    {"wal/*.wal", overwritten(8, 4), ownData},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTestSite(t).blank("a").boot()
			n.askEtcd("put", "earlier")
			n.Run("cluster", "snapshot")
			n.WriteFile(strings.TrimSpace(n.Run("cluster", "snapshot")), "the newest is spoiled")
			n.spoilEtcd(c.files, c.spoil)
			n.awaitRepair()
			wantText(t, n.askEtcd("range", ""), encoded(map[string]string{ownData: "latest", snapshotData: "earlier"}[c.source]))
			wantText(t, fmt.Sprint(n.Check(membershipName).Warnings), c.source, "could not start on its data")
			if aside, _ := filepath.Glob(
				n.Path(etcdDir + "/" + nodestate.BackupDir + "/damaged-*/member/snap/db")); len(aside) != 1 {
				t.Errorf("set aside: %q", aside)
			}
			if status := n.Check(etcdDataName); !status.Ready {
				t.Errorf("an earlier boot's log counts: %+v", status)
			}
		})
	}
}

func TestALoneEtcdWhoseLogIsBehindIsNoticed(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	n.spoilEtcd("wal/*.wal", func([]byte) []byte { return nil })
	eventually(t, func() error { // half of the wait, which is longer than one of these
		logs := (&driver{}).logsOf(n.Host(), etcdPod)
		if strings.Count(fmt.Sprint(lastLines(logs[len(logs)-1])), "failed to publish") < failedPublishes/2 {
			return errors.New("etcd has not failed to publish")
		}
		return nil
	})
	n.awaitRepair()
	wantText(t, n.askEtcd("range", ""), encoded("latest"))
}

func TestEtcdsDataStaysUnlessItIsAtFaultAndHasASuccessor(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	n, stranger := s.blank("a").boot(), s.blank("b").boot()
	stranger.askEtcd("put", "theirs")
	theirs := strings.TrimSpace(stranger.Run("cluster", "snapshot"))
	n.WriteFile(theirs, stranger.ReadFile(theirs))
	n.stopEtcd()
	n.Apply(etcdDataName)
	n.startLoggedEtcd("--listen-metrics-urls=http://" + n.address.String() + ":2379")
	eventually(t, func() error {
		if words := (&driver{}).lastLogLine(n.Host(), etcdPod); !strings.Contains(words, "fatal") {
			return errors.New(words)
		}
		return nil
	})
	if status := n.Check(etcdDataName); !status.Ready {
		t.Fatalf("a bad flag is taken for bad data: %+v", status)
	}

	n.spoilEtcd("snap/db", emptied)
	eventually(t, func() error {
		if err := n.TryApply(etcdDataName); !errors.Is(err, sdk.ErrPermanent) ||
			!strings.Contains(err.Error(), "no good snapshot of this cluster") {
			return fmt.Errorf("want a refusal, got: %w", err)
		}
		return nil
	})
	if _, err := os.Stat(n.Path(disk().ChangeFile())); err == nil {
		t.Fatal("the data is about to be replaced")
	}
}

func TestAMemberIsRebuiltFromItsPeersAndFollowsItsAddress(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	b, w := s.node("b").boot(), s.node("w").boot()
	a.settle(etcdMemberName)
	s.api.Close()

	a.spoilEtcd("wal/*.wal", func([]byte) []byte { return nil })
	w.stopEtcd()
	a.wantWait(etcdDataName, "to have a quorum")
	w.startEtcd()
	a.awaitRepair()
	a.wantMembers("a b w")
	wantText(t, a.askEtcd("range", ""), encoded("latest"))

	b.settle(etcdMemberName)
	b.spoilEtcd("snap/db", overwritten(0, 8192))
	b.awaitRepair()
	wantText(t, b.askEtcd("range", ""), encoded("latest"))

	before := w.address
	w.settle(etcdMemberName)
	w.reboot()
	w.address = netip.MustParseAddr(s.subnet + "99")
	w.settle(membershipName, filesName)
	w.Kube.Handle("/readyz", func(sdk.Request) ([]byte, error) { return nil, errors.New("no quorum") })
	wantText(t, w.Check("kube-apiserver").Message, "is now at "+w.address.String(), "was at "+before.String())
	w.boot()
	wantText(t, a.Run("cluster", "members"), w.address.String())
}

func TestANodeThatJoinsARestoredClusterGetsAllOfItsData(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	a.askEtcd("put", "restored")
	must(t, a.TryRun(a.ReadFile(strings.TrimSpace(a.Run("cluster", "snapshot"))), "cluster", "restore", "-").Err)
	a.finishChange()
	s.serveAPI(a.boot())
	wantText(t, s.node("b").boot().askEtcd("range", ""), encoded("restored"))
	a.reboot() // its log is read from the disk again
	a.startEtcd()
	wantText(t, s.node("w").boot().askEtcd("range", ""), encoded("restored"))
}
