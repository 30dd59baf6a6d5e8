package kubeadm

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestNodesJoinOneAtATimeAndReplaceLostMembers(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a, b, w := s.node("a"), s.node("b"), s.node("w")
	b.wantWait(membershipName, "the cluster to answer at")
	s.serveAPI(a.boot())

	b.settle(membershipName, filesName, learnerName)
	w.settle(membershipName, filesName)
	w.wantWait(learnerName, b.address.String()+" to finish joining")
	b.reboot() // added, but never run
	b.boot()
	w.boot()
	a.wantMembers("a b w")

	namesake := s.node("b")
	namesake.settle(membershipName, filesName)
	namesake.wantWait(learnerName, "is alive and also named b")

	a.reboot()
	must(t, os.RemoveAll(a.Path(etcdDir+"/member")))
	must(t, os.RemoveAll(a.Path(ownDir)))
	a.boot()
	w.wantMembers("a b w")

	// Any two start from their own data, with no API to ask.
	s.api.Close()
	for _, n := range []*testNode{a, b, w} {
		n.settle(etcdMemberName)
	}
	for _, n := range []*testNode{a, b, w} {
		n.reboot()
	}
	for _, n := range []*testNode{w, b} {
		n.settle(membershipName, filesName, learnerName)
		n.startEtcd()
	}
	b.wantMembers("a b w")
	wantText(t, b.Run("cluster", "members"), "unreachable", "leader")

	b.wantRefused("lose its quorum", "cluster", "leave")
	b.wantRefused("is running", "cluster", "remove-member", "w")
	b.wantRefused("counts on this node's vote", "reset", "--yes")
	b.Run("cluster", "remove-member", "a")
	w.leave()
	b.wantMembers("b")
	wantText(t, w.ReadFile(disk().ChangeFile()), "leave the cluster")
}

func TestEtcdLearnsTheNewAddress(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	n := s.blank("a").boot()
	n.reboot()
	n.address = netip.MustParseAddr(s.subnet + "99")
	wantText(t, n.boot().Run("cluster", "members"), s.subnet+"99")
}

func TestNoClusterIsFoundedUnasked(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	n := s.blank("a")
	n.Describe("site.required = true")
	n.wantWait(membershipName, "a drop-in")
	n.give(s.dropIns["a"], "")
	n.wantWait(membershipName, "confirmation from b and w")

	founder := s.node("a")
	founder.settle(membershipName, filesName)
	s.serveAPI(founder)
	n.Describe("")
	n.wantWait(membershipName, "a drop-in for the cluster that answers")
	stranger := newTestSite(t).dropIns["b"]
	stranger.Cluster.Endpoint = n.Board.Cluster.Endpoint
	n.give(stranger, "")
	n.wantWait(membershipName, "has another CA")
	if storedCA(n.Host()) != "" {
		t.Fatal("keys were installed")
	}
}

func TestARoleThatContradictsTheDiskIsRefused(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	n := s.node("a")
	n.settle(membershipName, filesName)
	n.WriteFile(databaseFile, "data")
	n.give(s.dropIns["x"], "")
	n.Writes()
	if err := n.TryApply(membershipName); err == nil ||
		!strings.Contains(err.Error(), "contains a control plane's state") || len(n.Writes()) > 0 {
		t.Fatalf("got %v", err)
	}
	n.Board.Node.Role = sdk.Witness
	if _, err := n.TryDescribe(n.table); err == nil || !strings.Contains(err.Error(), "is a worker's") {
		t.Fatalf("got %v", err)
	}
}

func TestAWorkersFilesAreMadeAndRepaired(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	x := s.node("x")
	x.wantWait(membershipName, "the cluster to answer at")
	moveTo(t, x.Device, standIn)
	x.WriteFile(pkiDir+"/ca.crt", s.dropIns["x"].Site.CA)
	x.Converge(filesName)
	for _, file := range []string{kubeletKubeconfig, kubeletServerCert, renderedFile} {
		x.WriteFile(file, "")
		wantRepaired(t, x.Device)
	}
	x.Apply("kubelet")
	wantText(t, x.ReadFile(kubeletDir+"/config.yaml"), "rotateCertificates: true", "clientCAFile: "+pkiDir+"/ca.crt")
	wantText(t, x.ReadFile(kubeletKubeconfig), x.Board.Cluster.Endpoint, kubeletClientCert)
	x.give(s.dropIns["b"], "")
	wantText(t, x.Check(membershipName).Message, "contains a worker's state")
}

func TestALeaveOutlastsARepairOfTheJoinState(t *testing.T) {
	t.Parallel()
	s := newTestSite(t)
	a := s.node("a").boot()
	s.serveAPI(a)
	s.node("b").boot()
	a.settle(etcdMemberName)
	s.node("w").boot()
	repair, err := planEtcdMember(t.Context(), a.Host())
	must(t, err)
	a.Run("cluster", "leave")
	if must(t, repair.Do()); !isLeaving(t.Context(), a.Host()) {
		t.Error("the node no longer leaves")
	}
}
