package membership

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// blankNode has a drop-in and a loopback address of its own. No cluster answers it.
type blankNode struct {
	*Lifecycle
	t       *testing.T
	host    *sdk.Host
	remote  *Remote
	address netip.Addr
}

func loopback() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(1 + rand.N(250)), byte(rand.N(250)), byte(1 + rand.N(250))})
}

// blankSite takes "NAME=ROLE ...", and gives the drop-ins no addresses.
func blankSite(t *testing.T, planned string) map[string]*blankNode {
	site := bootstrap.Plan{Engine: "e", Endpoint: netip.AddrPortFrom(loopback(), 1).String()}
	for node := range strings.FieldsSeq(planned) {
		name, role, _ := strings.Cut(node, "=")
		site.Nodes = append(site.Nodes, bootstrap.PlannedNode{Name: name, Role: sdk.Role(role)})
	}
	dropIns, err := site.DropIns(time.Now())
	must(t, err)
	nodes := map[string]*blankNode{}
	for _, d := range dropIns {
		device := memhost.New(t.TempDir())
		n := &blankNode{t: t, host: device.Host(), address: loopback()}
		changer := &nodestate.Changer{Disk: nodestate.Disk{Engine: "e"}, Site: d.Site, Started: time.Now()}
		n.Lifecycle = &Lifecycle{Changer: changer}
		n.Board.Node.Name = d.Name
		device.Facts.SetNode(sdk.NodeFacts{Name: "named-earlier", Address: n.address, Role: d.Role})
		n.remote, err = NewRemote(d.Site, d.Site.Authorities, site.Endpoint, nil)
		must(t, err)
		t.Cleanup(n.founding.end)
		nodes[d.Name] = n
	}
	return nodes
}

// planOnce is one call of the node's planner.
func (n *blankNode) planOnce() plan.Step {
	_, cause := n.admitBlank(n.t.Context(), n.host, n.remote)
	if !n.Site.Founder {
		return plan.Await("%v", cause)
	}
	return n.foundUnlessHeard(n.t.Context(), n.host, n.remote, cause, recovery.Offer{}, func() error { return nil })
}

// hears has the others take turns until the founder says something, or founds if that is empty.
func (n *blankNode) hears(want string, others ...*blankNode) plan.Step {
	n.t.Helper()
	n.planOnce()
	var step plan.Step
	for range 20 {
		for _, other := range others {
			other.planOnce()
		}
		if step = n.planOnce(); (step.Do != nil) == (want == "") && strings.Contains(step.Status.Message, want) {
			return step
		}
	}
	n.t.Fatalf("want %q, but the founder says %q", want, step.Status.Message)
	return step
}

func (n *blankNode) listens() bool {
	address := netip.AddrPortFrom(n.address, pollPort).String()
	conn, err := new(net.Dialer).DialContext(n.t.Context(), "tcp", address)
	return err == nil && conn.Close() == nil
}

func TestAFounderNeedsAReplyFromEveryOtherMember(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness x=worker")
	a := site["a"]
	a.hears("confirmation from b and w that")
	// b may be off with the only copy, while w was wiped too or never joined.
	a.hears("confirmation from b that", site["w"], site["x"])
	if !a.listens() || site["w"].listens() {
		t.Error("the founder should listen, and no other")
	}
	must(t, a.hears("", site["b"], site["w"]).Do())
	if a.listens() {
		t.Error("the founder still listens")
	}
}

func TestALoneControlPlaneNeedsMostOfItsWorkers(t *testing.T) {
	site := blankSite(t, "a=control-plane x=worker y=worker z=worker")
	site["a"].hears("confirmation from 2 of the workers x, y, z that")
	site["a"].hears("confirmation from 1 of the workers y, z that", site["x"])
	site["a"].hears("", site["x"], site["z"])
}

func TestAFounderThatIsPlannedAloneWaitsItsTime(t *testing.T) {
	a := blankSite(t, "a=control-plane")["a"]
	a.Site.FounderWait = time.Hour
	if a.hears("1h0m0s to pass"); a.listens() {
		t.Error("it listens for nobody")
	}
	a.Site.FounderWait = 0
	must(t, a.hears("").Do())
	must(t, a.host.WriteFile(sdk.StateDir+"/e/left", nil, 0o600))
	a.hears("has shared with others")
}

func TestADropInWithNoPlannedNodesNeedsTwoMembers(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness x=worker")
	keys, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	for name, n := range site {
		if n.Site.CA = keys["ca.crt"]; name != "x" {
			n.Site.Authorities = keys
		}
	}
	site["a"].hears("confirmation from 1 more of", site["b"], site["x"])
	site["a"].hears("", site["b"], site["w"])
}

func TestOnlyANodeThatKnowsOfNoClusterSaysSo(t *testing.T) {
	for name, spoil := range map[string]func(*blankNode){
		"it has left":    func(n *blankNode) { must(t, n.host.WriteFile(sdk.StateDir+"/e/left", nil, 0o600)) },
		"it was invited": func(n *blankNode) { n.Site.Expires = "2030-01-01T00:00:00Z" },
	} {
		site := blankSite(t, "a=control-plane b=control-plane w=witness")
		spoil(site["b"])
		t.Log(name)
		site["a"].hears("confirmation from b that", site["b"], site["w"])
	}
}

func TestAReplyNeedsTheRightCredential(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness")
	a, other := site["a"], blankSite(t, "a=control-plane")["a"].Site
	other.CA = a.Site.CA
	named := func(subject string) *x509.Certificate {
		return &x509.Certificate{Subject: pkix.Name{CommonName: subject}}
	}
	say := func(as bootstrap.Site, template *x509.Certificate, token bootstrap.Token) {
		a.planOnce()
		config, err := pollTLS(as, template)
		must(t, err)
		url := "https://" + netip.AddrPortFrom(a.address, pollPort).String() + blankPath + "b"
		header := http.Header{"Authorization": {"Bearer " + string(token)}}
		// What the founder then waits for shows the result.
		_, _ = engine.Exchange(t.Context(), &http.Transport{TLSClientConfig: config}, http.MethodPost, url, header, nil)
	}
	say(a.Site, nil, a.Site.Token)
	say(a.Site, named("system:node:b"), "")
	say(other, named(blankMember+"b"), "")
	a.hears("confirmation from b and w that")
	say(a.Site, named(blankMember+"b"), "")
	a.hears("confirmation from w that")

	lone := blankSite(t, "a=control-plane x=worker")
	lone["x"].Site.Token = bootstrap.NewToken()
	lone["a"].planOnce()
	lone["x"].planOnce()
	lone["a"].hears("confirmation from x that")
}

func TestFoundingAnywayLapsesWhenAClusterIsHeard(t *testing.T) {
	site := blankSite(t, "a=control-plane b=control-plane w=witness")
	a, b := site["a"], site["b"]
	if b.planOnce(); b.FoundAnyway() == nil {
		t.Error("a node that is no founder was let found")
	}
	a.planOnce()
	must(t, a.FoundAnyway())
	a.foundUnlessHeard(t.Context(), a.host, a.remote, errOtherCluster, recovery.Offer{}, nil)
	a.hears("confirmation from b and w that")
	must(t, a.FoundAnyway())
	a.hears("")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
