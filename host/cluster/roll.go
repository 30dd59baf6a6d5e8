package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// roll is who is in the cluster and who applies, as this node last saw it.
type roll struct {
	// self has no name until the first roll call.
	self   sdk.NodeFacts
	holder string
	// term is set while this node holds the Lease, and ends with that.
	term context.Context
	// peers are the other nodes.
	peers []peer
}

type peer struct {
	name  string
	role  sdk.Role
	ready bool
	// excused nodes have no say: an operator overruled them and they are still
	// absent, or they do not run Keelson.
	excused bool
	// wishes is nil until the node has published them.
	wishes *Wishes
}

func (r roll) leading() bool { return r.term != nil && r.term.Err() == nil }

// during returns a context that also ends when this node's term does.
func (r roll) during(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(r.term, cancel)
	return ctx, func() {
		release()
		cancel()
	}
}

func (r roll) applier() string {
	if r.holder == "" {
		return "a control-plane node"
	}
	return "node " + r.holder
}

func peerOf(node sdk.Object) peer {
	annotations := node.Object("metadata", "annotations")
	p := peer{name: node.Ref().Name, role: kube.RoleOf(node), ready: node.Condition("Ready").String("status") == "True"}
	if json.Unmarshal([]byte(annotations.String(wishesAnnotation)), &p.wishes) != nil {
		p.wishes = nil
	}
	foreign := p.wishes == nil && node.Get("metadata", "labels", "keelson.dev/role") == nil
	p.excused = foreign || (!p.ready && annotations.Get(overruledAnnotation) != nil)
	return p
}

func (p peer) wish(component string) (wish Wish, runs bool) {
	if p.wishes != nil {
		wish, runs = p.wishes.Components[component]
	}
	return wish, runs
}

func (p peer) abstains(component string) bool {
	return p.wishes != nil && slices.Contains(p.wishes.Abstains, component)
}

func (p peer) votes() bool { return p.role == sdk.ControlPlane && !p.excused }

// Warnings says what is wrong that belongs to no component.
func (c *Coordinator) Warnings() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.roll.peers) == 0 {
		return nil
	}
	return slices.Sorted(maps.Values(c.trouble))
}
