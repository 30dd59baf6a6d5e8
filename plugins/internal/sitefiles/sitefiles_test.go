package sitefiles

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	component = "test-files"
	content   = "the bytes of a release"
)

var shared = File{
	SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Size: int64(len(content)), Path: "/data/file",
}

// member is a node on loopback with a port of its own. Each has its own API in memory, which join keeps alike.
type member struct {
	*plugintest.Device
	*Exchange
	name   string
	offers []File
}

func newMember(t *testing.T, name string, offers ...File) *member {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := netip.MustParseAddrPort(free.Addr().String())
	_ = free.Close()
	m := &member{Exchange: New(component, address.Port()), name: name, offers: offers}
	m.Device = plugintest.Start(t, sdk.Definition[struct{}]{
		Name: "test", Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) {
			offer := func(context.Context, *sdk.Host) ([]File, error) { return m.offers, nil }
			return []sdk.Component{m.Exchange.Component(offer)}, nil
		},
	}, "")
	t.Cleanup(func() { _ = m.listen(netip.AddrPort{}) })
	m.Facts.SetNode(sdk.NodeFacts{Name: name, Address: address.Addr()})
	m.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, "/kubeconfig")
	for _, object := range m.Kube.Objects() {
		m.Kube.Drop(object.Ref())
	}
	m.Kube.Put(sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": name}})
	m.Kube.SetCondition(sdk.NodeRef(name), "Ready", "True")
	for _, file := range offers {
		m.WriteFile(file.Path, content+", and the rest of the slot")
	}
	return m
}

func (m *member) node() sdk.Object { return m.Kube.Object(sdk.NodeRef(m.name)) }

func join(members ...*member) {
	for range 3 { // to meet, to publish, and to see what the others published
		for _, m := range members {
			for _, other := range members {
				m.Kube.Put(other.node())
			}
			if m.Check(component).Drifted {
				m.Apply(component)
			}
		}
	}
}

func (m *member) fetch(t *testing.T) error { return m.Fetch(t.Context(), m.Host(), shared, nil) }

func TestANodeResumesFromAnother(t *testing.T) {
	a, b := newMember(t, "a", shared), newMember(t, "b")
	join(a, b)
	b.WriteFile(shared.Path+".part", content[:5])
	var reports []int64
	err := b.Fetch(t.Context(), b.Host(), shared, func(done int64) { reports = append(reports, done) })
	if err != nil || b.ReadFile(shared.Path) != content || reports[0] != 5 {
		t.Fatalf("got %v, with the progress %v", err, reports)
	}
	if b.listeningAt().IsValid() {
		t.Error("a node with nothing to offer listens")
	}
	if err := a.fetch(t); !errors.Is(err, ErrNoHolder) {
		t.Errorf("got %v from a site in which no other node has it", err)
	}
}

func TestALoneNodeNeitherListensNorPublishes(t *testing.T) {
	a, b := newMember(t, "a", shared), newMember(t, "b")
	alone := func(when string) {
		join(a)
		if a.listeningAt().IsValid() || a.node().String("metadata", "annotations", a.annotation()) != "" {
			t.Errorf("%s, it listens at %s and its Node is %v", when, a.listeningAt(), a.node())
		}
	}
	alone("at first")
	join(a, b)
	a.Kube.Drop(sdk.NodeRef("b"))
	alone("once the other has left")
}

func TestOnlyTheSitesNodesMayRead(t *testing.T) {
	a, b, removed := newMember(t, "a", shared), newMember(t, "b"), newMember(t, "removed")
	join(a, b, removed)
	a.Kube.Drop(sdk.NodeRef("removed"))
	a.Check(component)
	if err := removed.fetch(t); err == nil || errors.Is(err, ErrNoHolder) {
		t.Errorf("a node whose Node was deleted got %v", err)
	}
	if err := b.fetch(t); err != nil {
		t.Error(err)
	}
}

func TestAServerMustHoldThePublishedKey(t *testing.T) {
	a, b := newMember(t, "a", shared), newMember(t, "b")
	join(a, b)
	b.Kube.Edit(sdk.NodeRef("a"), func(node sdk.Object) {
		v := a.view()
		v.own.Key = strings.Repeat("0", 64)
		node.Set(v.text(), "metadata", "annotations", a.annotation())
	})
	if err := b.fetch(t); !strings.Contains(fmt.Sprint(err), "its key is not the one") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedCopyIsPassedOver(t *testing.T) {
	a, b, c := newMember(t, "a", shared), newMember(t, "b", shared), newMember(t, "c")
	a.WriteFile(shared.Path, strings.ToUpper(content))
	join(a, c)
	if err := c.fetch(t); !strings.Contains(fmt.Sprint(err), "from node a: the copy has the sha256") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(c.Path("/data")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	join(a, b, c)
	if err := c.fetch(t); err != nil || c.ReadFile(shared.Path) != content {
		t.Errorf("got %v", err)
	}
}
