package k3s

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

func TestABlankFounderWaitsForItsPeersToReply(t *testing.T) {
	endpoint := netip.AddrPortFrom(newAddress(), 1).String()
	dropIns, err := bootstrap.Plan{Engine: engineName, Endpoint: endpoint, Nodes: []bootstrap.PlannedNode{
		{Name: "a", Role: sdk.ControlPlane}, {Name: "b", Role: sdk.ControlPlane}, {Name: "w", Role: sdk.Witness},
	}}.DropIns(time.Now())
	must(t, err)
	powerOn := func(d bootstrap.DropIn) node {
		n := newNode(t, "")
		n.moveTo(newAddress())
		n.Board.Node.Name, n.Board.Node.Role, n.Board.Cluster.Endpoint = d.Name, d.Role, endpoint
		content, err := d.Marshal()
		must(t, err)
		_, table, _ := strings.Cut(strings.ReplaceAll(string(content), "plugins.k3s.", ""), "[site]\n")
		n.configure("[site]\nfounder_wait = '0s'\n" + table)
		n.Apply(membershipName)
		return n
	}
	a, b := powerOn(dropIns[0]), powerOn(dropIns[1])
	if !a.joinState().isBlank() {
		t.Fatal("it has founded a cluster on silence alone")
	}
	w := powerOn(dropIns[2])
	eventually(t, func() error {
		for _, n := range []node{b, w, a} {
			n.Apply(membershipName)
		}
		if a.joinState().isBlank() {
			return errors.New(a.Check(membershipName).Message)
		}
		return nil
	})

	wiped := powerOn(dropIns[0])
	wantText(t, wiped.Check(membershipName).Message, "confirmation from b and w")
	wiped.Run("cluster", "found", "--yes")
	if wiped.Apply(membershipName); wiped.joinState().isBlank() {
		t.Error("an operator cannot have it found")
	}
}
