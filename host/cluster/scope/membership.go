package scope

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// membership is who is in the cluster and who applies, as this node last saw it.
type membership struct {
	// self has no name until the cluster has first been read.
	self   sdk.NodeFacts
	holder string
	// term is set while this node holds the Lease, and ends with that.
	term context.Context
	// peers are the other nodes.
	peers []peer
}

func (m membership) leading() bool { return m.term != nil && m.term.Err() == nil }

func (m membership) decides() bool { return roles.Of(m.self.Role).Decides }

// during returns a context that also ends when this node's term does.
func (m membership) during(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(m.term, cancel)
	return ctx, func() {
		release()
		cancel()
	}
}

func (m membership) applier() string {
	if m.holder == "" {
		return "a control-plane node"
	}
	return "node " + m.holder
}

// NodeName returns this node's name once the cluster has been read, and notes it as read.
func (c *Coordinator) NodeName(ctx context.Context) string { return c.current(ctx).self.Name }

// current returns the last known membership, and notes it as read.
func (c *Coordinator) current(ctx context.Context) membership {
	c.changes.Note(ctx, struct{}{})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members
}

// refresh reads the membership from the cluster now.
func (c *Coordinator) refresh(ctx context.Context) (membership, error) {
	_, err := c.elect(reads.With(ctx, nil))
	return c.current(ctx), err
}

func (c *Coordinator) update(change func(*membership)) {
	c.mu.Lock()
	before := c.members
	change(&c.members)
	same := reflect.DeepEqual(before.peers, c.members.peers) && before.self == c.members.self &&
		before.holder == c.members.holder && before.term == c.members.term
	c.mu.Unlock()
	if !same {
		c.changes.Changed(struct{}{})
	}
}

// peer is another node.
type peer struct {
	name   string
	duties roles.Duties
	ready  bool
	// ignored nodes cannot block a change: an operator overruled them and they are still
	// absent, or they do not run Keelson.
	ignored bool
	// requests is nil until the node has published them.
	requests *requests
}

func peerOf(node sdk.Object) peer {
	annotations := node.Object("metadata", "annotations")
	p := peer{
		name: node.Ref().Name, duties: roles.Of(kube.RoleOf(node)),
		ready: node.Condition("Ready").String("status") == "True",
	}
	if json.Unmarshal([]byte(annotations.String(requestsAnnotation)), &p.requests) != nil {
		p.requests = nil
	}
	foreign := p.requests == nil && node.Get("metadata", "labels", sdk.RoleLabel) == nil
	p.ignored = foreign || (!p.ready && annotations.Get(overruledAnnotation) != nil)
	return p
}

func (p peer) request(component string) (wanted request, runs bool) {
	if p.requests != nil {
		wanted, runs = p.requests.Components[component]
	}
	return wanted, runs
}

func (p peer) abstains(component string) bool {
	return p.requests != nil && slices.Contains(p.requests.Abstains, component)
}

func (p peer) votes() bool { return p.duties.Decides && !p.ignored }

// blocks says whether the peer's blocker applies to a change. Only a trial
// blocks a first install, and a worker that is absent blocks nothing.
func (p peer) blocks(firstInstall bool) bool {
	switch {
	case p.requests == nil, p.requests.Blocker == "", p.ignored:
		return false
	case firstInstall:
		return p.requests.Blocker == onTrial && p.votes()
	}
	return p.ready || p.votes()
}

func (p peer) named() string {
	if p.ready {
		return "node " + p.name
	}
	return fmt.Sprintf(`node %s (absent; "keelson overrule %[1]s" goes ahead without it)`, p.name)
}
