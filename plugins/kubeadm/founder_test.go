package kubeadm

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// hears has the others take turns until the founder says something or, if that is empty, has founded.
func (n *testNode) hears(want string, others ...*testNode) {
	n.t.Helper()
	eventually(n.t, func() error {
		for _, node := range append([]*testNode{n}, others...) {
			node.Check(membershipName)
		}
		n.Apply(membershipName)
		if status := n.Check(membershipName); status.Ready != (want == "") || !strings.Contains(status.Message, want) {
			return fmt.Errorf("want %q, got %+v", want, status)
		}
		return nil
	})
}

func TestAWipedFounderFoundsNoSecondCluster(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, b, w := s.node("a"), s.node("b"), s.node("w")
	a.hears("", b, w)
	s.serveAPI(a.boot())
	b.boot()
	b.wantRefused("not waiting to found", "cluster", "found", "--yes")
	a.reboot()
	b.reboot()
	s.api.Close()

	// b contains the data, and w never joined.
	wiped := s.node("a")
	wiped.hears("confirmation from b that", b, w)
	wiped.wantRefused("needs --yes", "cluster", "found")
	if storedCA(wiped.Host()) != "" {
		t.Fatal("it has begun to found")
	}
	wiped.Run("cluster", "found", "--yes")
	wiped.hears("")
}

func TestAWaitingFounderJoinsOnceItsClusterAnswers(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	first := s.node("a")
	first.settle(membershipName, filesName)
	wiped := s.node("a")
	wiped.hears("confirmation from b and w that")
	s.serveAPI(first)
	wiped.hears("")
	if r, err := readJoinState(t.Context(), wiped.Host()); err != nil || r.Phase != joining {
		t.Fatalf("got %+v, %v", r, err)
	}
}

func (s *testSite) replan(nodes ...bootstrap.PlannedNode) {
	plan := bootstrap.Plan{Engine: engineName, Endpoint: s.dropIns["a"].Cluster.Endpoint, Nodes: nodes}
	dropIns, err := plan.DropIns(time.Now())
	must(s.t, err)
	for _, dropIn := range dropIns {
		s.dropIns[dropIn.Name] = dropIn
	}
}

func TestAWorkerThatHasJoinedDoesNotSayTheSiteIsNew(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	s.replan(bootstrap.PlannedNode{Name: "a", Role: sdk.ControlPlane}, bootstrap.PlannedNode{Name: "x", Role: sdk.Worker})
	a, joined := s.node("a"), s.node("x")
	joined.WriteFile(pkiDir+"/ca.crt", s.dropIns["x"].Site.CA)
	a.hears("confirmation from x that", joined)
	a.hears("", s.node("x"))
}

func TestAFounderThatHadPeersFoundsNoneAfterAReset(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	s.replan(bootstrap.PlannedNode{Name: "a", Role: sdk.ControlPlane})
	a := s.node("a")
	a.hears("")
	invited := netip.MustParseAddr(s.subnet + "99")
	must(t, joinState{Phase: joined, Peers: []netip.Addr{invited}}.save(a.Host()))
	a.Run("reset", "--yes", "--force")
	a.reboot()
	a.hears("has shared with others")
}
