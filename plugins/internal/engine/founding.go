package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	// wordLasts is several of a peer's turns. One that has gone quiet may have joined a cluster since.
	wordLasts = 30 * time.Second
	// abandonAfter ends a founding that no planner asks about any more, as after a reload.
	abandonAfter = 20 * time.Second
	// silenceLasts spares an Apply the wait for silence that its Check has just had.
	silenceLasts = 5 * time.Second

	foundCommand = `"keelson cluster found --yes"`
)

// FoundUnlessHeard is for a node that may found a cluster, and that [Changer.AdmitBlank] has turned away with
// this cause. Silence does not show that a site is new, so its founder also needs the word of the other nodes.
func (c *Changer) FoundUnlessHeard(
	ctx context.Context, host *sdk.Host, remote *Remote, cause error, found func() error,
) Step {
	if !errors.Is(cause, errSilence) {
		c.founding.end()
		return c.AwaitCluster(ctx, host, cause)
	}
	left, err := c.HasLeft(host)
	if left = left || err != nil; left && !c.Site.Founder {
		return AwaitReturn()
	}
	if peer, heard := remote.findEtcd(ctx); heard {
		c.founding.end()
		return Await("the cluster that has a member at %s to answer, rather than found a second one", peer)
	}
	if c.Site.Founder {
		if wait := c.doubt(ctx, host, remote, left); wait != nil {
			return Await("%v", wait)
		}
		c.founding.agree()
	}
	return Mend(func() error {
		c.founding.end()
		return found()
	}, "no cluster answers, so this node founds one")
}

// doubt says what a founder has to wait for before it may take the site for new.
func (c *Changer) doubt(ctx context.Context, host *sdk.Host, remote *Remote, left bool) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return fmt.Errorf("this node's address: %w", err)
	}
	deaf := c.founding.keepUp(ctx, c.Site, node.Address)
	heard, overruled := c.founding.heard()
	const wayOut = "If no node holds a cluster, " + foundCommand + " founds one"
	switch lacking := lacking(c.Site, c.plannedName(node), heard); {
	case overruled:
	case deaf != nil:
		return fmt.Errorf("port %d, to hear from the other nodes: %w. %s", rollCallPort, deaf, wayOut)
	case lacking != "":
		return fmt.Errorf("the cluster to answer at %s, or for word from %s that the site is new. %s",
			remote, lacking, wayOut)
	case plannedAlone(c.Site) && left:
		return fmt.Errorf("the cluster that this node has shared with others to answer at %s. %s", remote, wayOut)
	case plannedAlone(c.Site) && time.Since(c.Started) < c.Site.FounderWait:
		return fmt.Errorf("%s to pass with no answer from %s, before it founds the cluster", c.Site.FounderWait, remote)
	}
	return nil
}

// plannedName is the drop-in's name for the node, which may have taken another at its first boot.
func (c *Changer) plannedName(node sdk.NodeFacts) string { return cmp.Or(c.Name, node.Name) }

// admitFounder hears the other nodes in the time that it takes the cluster to be silent.
func (c *Changer) admitFounder(ctx context.Context, host *sdk.Host, remote *Remote) ([]netip.Addr, error) {
	if c.founding.justAgreed() {
		return nil, sdk.Mark(fmt.Errorf("the cluster to answer at %s", remote), errSilence)
	}
	if node, err := host.Facts.Node(ctx); err == nil {
		_ = c.founding.keepUp(ctx, c.Site, node.Address) // doubt reports it
	}
	servers, cause := remote.Admit(ctx, host)
	if !errors.Is(cause, errSilence) {
		c.founding.end()
	}
	return servers, cause
}

// FoundAnyway takes an operator's word in place of the other nodes'. It lapses if a cluster is heard.
func (c *Changer) FoundAnyway() error {
	if !c.founding.overrule() {
		return errors.New(`this node is not waiting to found a site: that takes a blank disk, the founder's ` +
			`drop-in, and no cluster that answers; "keelson status" says what it does`)
	}
	return nil
}

// Founder is a [Cluster] that has "keelson cluster found".
type Founder interface {
	// FoundAnyway is [Changer.FoundAnyway].
	FoundAnyway() error
}

func (s session) found(context.Context) error {
	sure := s.flags.Bool("yes", false, "")
	if err := s.parse(0); err != nil {
		return err
	}
	founder, able := s.cluster.(Founder)
	if !able {
		return errors.New("this engine founds no sites")
	} else if !*sure {
		return s.misuse(errors.New("if a node that is off holds a cluster, this makes a second one, so it needs --yes"))
	}
	return s.report(founder.FoundAnyway(), `This node founds the cluster unless it hears one; "keelson status" shows it.`)
}

// founding is what a blank founder has heard. None of it is stored, so every boot asks afresh.
type founding struct {
	mu sync.Mutex
	// abandon is nil unless a founding is under way.
	abandon *time.Timer
	// stop, if set, ends the listening at address.
	stop      func()
	address   netip.Addr
	words     map[voice]time.Time
	overruled bool
	agreed    time.Time
}

// keepUp begins the founding, or keeps it going. It fails if the other nodes cannot be heard.
func (f *founding) keepUp(ctx context.Context, site bootstrap.Site, address netip.Addr) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.abandon == nil {
		f.abandon, f.words = time.AfterFunc(abandonAfter, f.end), map[voice]time.Time{}
	}
	f.abandon.Reset(abandonAfter)
	if f.address != address {
		f.hangUp()
	}
	if f.stop == nil && !plannedAlone(site) {
		f.address = address
		f.stop, err = callRoll(ctx, site, address, f.hear)
	}
	return err
}

func (f *founding) hangUp() {
	if f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

func (f *founding) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.hangUp(); f.abandon != nil {
		f.abandon.Stop()
	}
	f.abandon, f.words, f.overruled, f.agreed = nil, nil, false, time.Time{}
}

func (f *founding) hear(from voice) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.words != nil {
		f.words[from] = time.Now()
	}
}

func (f *founding) heard() (voices []voice, overruled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for from, when := range f.words {
		if time.Since(when) < wordLasts {
			voices = append(voices, from)
		}
	}
	return voices, f.overruled
}

func (f *founding) overrule() (underWay bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.overruled = f.abandon != nil
	return f.overruled
}

func (f *founding) agree() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.agreed) >= silenceLasts {
		f.agreed = time.Now()
	}
}

func (f *founding) justAgreed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.agreed) < silenceLasts
}
