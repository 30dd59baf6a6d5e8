package membership

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

func TestPortsFollowTheRole(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness x=worker")
	site["w"].Board.Node.Role, site["x"].Board.Node.Role = sdk.Witness, sdk.Worker
	for name, want := range map[string]string{
		"a": "etcd founding founding-search kubernetes-api", "b": "etcd kubernetes-api", "w": "etcd kubernetes-api", "x": "",
	} {
		ports := site[name].Ports()
		if got := strings.Join(slices.Sorted(maps.Keys(ports)), " "); got != want || ports.Validate() != nil {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// peersOnDisk is an engine that has stored its peers, and no keys yet.
type peersOnDisk struct {
	Engine
	peers []netip.Addr
}

func (e peersOnDisk) State(context.Context, *sdk.Host) (State, error) {
	return State{Peers: e.peers}, nil
}

func TestAMemberExpectsTheCodeThatItsPeersWorkOut(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness")
	a, b := site["a"], site["b"]
	a.Engine = peersOnDisk{peers: []netip.Addr{b.address, site["w"].address}}
	must(t, plan.Planner(a.planPeers).Apply(t.Context(), a.host))
	step, err := a.planPeers(t.Context(), a.host)
	must(t, err)
	if got := step.Status.Outputs[knock.OutputPeers]; got != b.address.String()+" "+site["w"].address.String() {
		t.Errorf("it publishes the peers %q", got)
	}

	// b's drop-in has been through an editor on Windows.
	keys := maps.Clone(b.Site.Authorities)
	for name, text := range keys {
		keys[name] = strings.ReplaceAll(text, "\n", "\r\n")
	}
	sent, _ := knock.KeyOf(keys).CodeFor(a.address)
	expected, err := knock.OwnCode(t.Context(), a.host)
	must(t, err)
	info, err := os.Stat(a.host.Path(knock.CodeFile))
	must(t, err)
	if *expected != sent || info.Mode().Perm() != 0o600 {
		t.Errorf("the codes differ, or the file has the mode %s", info.Mode())
	}
}
