package kubeadm

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

func (n *testNode) has(file string) bool {
	n.t.Helper()
	found, err := store.Exists(n.Host(), file)
	must(n.t, err)
	return found
}

func TestANodeThatHasLeftFoundsNoRival(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	b := s.node("b").boot()
	b.leave()
	b.finishChange()
	s.api.Close()
	b.Board.Cluster.Endpoint = a.Board.Cluster.Endpoint
	b.Describe("")
	b.wantWait(membershipName, "has left a cluster")
	b.Run("reset", "--yes")
	b.settle(membershipName)
}

func TestTheQuorumOutlivesResetsAndReboots(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	reboot := sdk.Disruption{Action: sdk.Reboot}
	a := s.node("a").boot()
	s.serveAPI(a)
	b := s.node("b").boot()
	must(t, b.Guard(etcdMemberName, reboot))
	w := s.node("w").boot()
	must(t, b.Guard(etcdMemberName, reboot))

	w.stopEtcd()
	wantText(t, fmt.Sprint(b.Guard(etcdMemberName, reboot)), "would lose its quorum without b, since w does not answer")
	eventually(t, func() error { return w.Guard(etcdMemberName, reboot) })
	w.Run("reset", "--yes")

	b.stopEtcd()
	b.wantRefused("--force", "reset", "--yes")
	b.Run("reset", "--yes", "--force")
}

func TestAFactoryResetErasesSnapshotsWhereverTheyAre(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	n.Describe("snapshots.dir = '/backup'")
	snapshot := strings.TrimSpace(n.Run("cluster", "snapshot"))
	kept := map[string]bool{"/backup/photos-2024.tar.gz": true, staticPodDir + "/kube-vip.yaml": false}
	for file := range kept {
		n.WriteFile(file, "content")
	}
	kept[snapshot] = false
	n.Run("reset", "--yes", "--factory")
	n.reboot()
	n.Apply(membershipName)
	for file, want := range kept {
		if n.has(file) != want {
			t.Errorf("%s: want kept to be %t", file, want)
		}
	}
}

// joinOnTrial returns a node that has set its own cluster aside.
func (s *testSite) joinOnTrial(name string, dropIn bootstrap.DropIn) *testNode {
	n := s.blank(name).boot()
	n.askEtcd("put", "mine")
	n.give(dropIn, "")
	n.finishChange()
	return n
}

func (n *testNode) wantRollback(dropIn bootstrap.DropIn, component, why string) {
	n.t.Helper()
	n.give(dropIn, "give_up_after = '1ns'")
	n.Apply(component)
	n.finishChange()
	wantText(n.t, n.boot().askEtcd("range", ""), encoded("mine"))
	wantText(n.t, fmt.Sprint(n.Check(membershipName).Warnings), "rolled back", why)
}

func TestEveryFailedJoinGoesBack(t *testing.T) {
	t.Parallel()
	wrongKey := func(s *testSite) bootstrap.DropIn {
		dropIn := s.dropIns["b"]
		dropIn.Site.Authorities, dropIn.Site.Key, dropIn.Site.Token = nil, "wrong", bootstrap.NewToken()
		return dropIn
	}
	for name, scenario := range map[string]func(*testing.T, *testSite, *testNode){
		"a name that is taken": func(_ *testing.T, s *testSite, _ *testNode) {
			n := s.joinOnTrial("a", s.dropIns["b"])
			n.settle(membershipName, filesName)
			n.wantRollback(s.dropIns["b"], learnerName, "a name of its own")
		},
		"files that are never made": func(_ *testing.T, s *testSite, _ *testNode) {
			s.joinOnTrial("b", s.dropIns["b"]).wantRollback(s.dropIns["b"], membership.JoinDeadlineName, "stalled")
		},
		"a kubelet that never starts": func(t *testing.T, s *testSite, a *testNode) {
			n := s.joinOnTrial("b", s.dropIns["b"])
			n.settle(membershipName, filesName, learnerName, membership.JoinDeadlineName)
			if status := n.Check(membership.JoinDeadlineName); status.RecheckIn == 0 {
				t.Errorf("nothing would look again at the deadline: %+v", status)
			}
			n.wantRollback(s.dropIns["b"], membership.JoinDeadlineName, "stalled")
			a.wantMembers("a")
		},
		"a learner that never starts": func(_ *testing.T, s *testSite, a *testNode) {
			n := s.joinOnTrial("b", s.dropIns["b"])
			n.settle(membershipName, filesName, learnerName)
			n.wantRollback(s.dropIns["b"], voteName, "etcd to start")
			a.wantMembers("a")
		},
		"a cluster that is lost before the vote": func(_ *testing.T, s *testSite, a *testNode) {
			n := s.joinOnTrial("b", s.dropIns["b"])
			n.settle(membershipName, filesName, learnerName)
			a.stopEtcd()
			n.wantRollback(s.dropIns["b"], voteName, "with a quorum")
		},
		"a wrong key, seen in time": func(t *testing.T, s *testSite, _ *testNode) {
			n := s.blank("b").boot()
			n.give(wrongKey(s), "")
			n.wantWait(membershipName, "does not open the authorities")
			if n.has(disk().ChangeFile()) {
				t.Error("its own cluster is about to be set aside")
			}
		},
		"a wrong key, seen late": func(_ *testing.T, s *testSite, _ *testNode) {
			s.joinOnTrial("b", s.dropIns["b"]).wantRollback(wrongKey(s), membershipName, "does not open the authorities")
		},
		"a worker that gets no certificate": func(_ *testing.T, s *testSite, _ *testNode) {
			s.joinOnTrial("x", s.dropIns["x"]).wantRollback(s.dropIns["x"], membershipName, "get the kubelet's certificate")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTestSite(t)
			a, serve := s.node("a").boot(), s.api.Config.Handler
			s.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					w.WriteHeader(http.StatusForbidden)
				}
				serve.ServeHTTP(w, r)
			})
			s.serveAPI(a)
			scenario(t, s, a)
		})
	}
}

func TestANodeThatMayHaveVotedNeverGoesBack(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	n := s.joinOnTrial("b", s.dropIns["b"])
	n.settle(membershipName, filesName, learnerName)
	n.startEtcd()
	eventually(t, func() error { // up to the promotion, and a power cut before that is saved
		next, err := newDriver(sdk.Board{}, config{}).planVote(t.Context(), n.Host())
		if err == nil && strings.Contains(next.Status.Message, "has succeeded") {
			return nil
		} else if next.Do != nil {
			err = next.Do()
		}
		return fmt.Errorf("%s (%w)", next.Status.Message, err)
	})
	a.stopEtcd()
	n.give(s.dropIns["b"], "give_up_after = '1ns'")
	n.wantWait(voteName, "with a quorum")
	wantText(t, fmt.Sprint(n.TryApply(membership.JoinDeadlineName)), "may count on this node's vote")

	a.startEtcd()
	a.wantMembers("a b")
	wantText(t, fmt.Sprint(n.TryApply(membership.JoinDeadlineName)), "its join stands")
	n.settle(voteName)
	a.stopEtcd()
	n.reboot()
	must(t, prepareRejoin(t.Context(), n.Host()))
	n.wantWait(learnerName, "with a quorum")
}

func TestARestoreIsRefusedBesideAClusterAtTheEndpoint(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, n := s.node("a").boot(), s.blank("b")
	s.serveAPI(a)
	a.askEtcd("put", "saved")
	snapshot := a.ReadFile(strings.TrimSpace(a.Run("cluster", "snapshot")))
	n.Board.Cluster.Endpoint = a.Board.Cluster.Endpoint
	n.Describe("")
	n.WriteFile("/key", a.Run("cluster", "snapshot-key"))
	wantText(t, fmt.Sprint(n.TryRun(snapshot, "cluster", "restore", "--identity=/key", "-").Err), "a cluster answers at")
	s.api.Close()
	must(t, n.TryRun(snapshot, "cluster", "restore", "--identity=/key", "-").Err)
}

func TestALoneNodeThatLostItsDataFoundsNoEmptyCluster(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	n.askEtcd("put", "saved")
	file := strings.TrimSpace(n.Run("cluster", "snapshot"))
	snapshot := n.ReadFile(file)
	n.reboot()
	must(t, os.RemoveAll(n.Path(etcdDir+"/member")))
	must(t, os.Remove(n.Path(file)))
	wantText(t, fmt.Sprint(n.TryApply(membershipName)), "no good snapshot", "keelson reset")

	n.WriteFile(file, snapshot)
	wantText(t, n.boot().askEtcd("range", ""), encoded("saved"))
	wantText(t, fmt.Sprint(n.Check(membershipName).Warnings), "data was gone", file)
}

func TestEmptiedStateFilesComeBackFromTheirBackupCopies(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).node("a").boot()
	before := n.ReadFile(joinStateFile)
	for _, file := range []string{joinStateFile, store.BackupOf(joinStateFile)} {
		n.WriteFile(file, "")
		if n.settle(membershipName); n.ReadFile(file) != before {
			t.Errorf("%s holds %q, want %q", file, n.ReadFile(file), before)
		}
	}
	n.Run("reset", "--yes")
	n.WriteFile(disk().ChangeFile(), "")
	if n.finishChange(); n.has(databaseFile) {
		t.Error("the reset was forgotten")
	}
}

func TestAnUnreadableEtcdFolderDoesNotForbidAReboot(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Describe("")
	folder := device.Host().Path(etcdDir + "/member")
	must(t, os.RemoveAll(folder))
	must(t, os.Symlink("member", folder)) // a loop, which even root cannot examine
	if _, err := device.Component(membership.ComponentName).Check(t.Context(), device.Host()); err == nil {
		t.Fatal("the folder can be examined")
	}
	guard := device.Component(etcdMemberName).Guard
	if err := guard(t.Context(), device.Host(), sdk.Disruption{Action: sdk.Reboot}); err != nil {
		t.Errorf("a single node refuses: %v", err)
	}
}
