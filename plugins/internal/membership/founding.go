package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	// replyLasts is the time in which a peer replies several times.
	// One that has gone quiet may have joined a cluster since.
	replyLasts = 30 * time.Second
	// abandonAfter ends a founding that no planner asks about any more, as after a reload.
	abandonAfter = 20 * time.Second
	// silenceLasts saves an Apply the wait for silence that its Check has just had.
	silenceLasts = 5 * time.Second

	foundCommand = `"keelson cluster found --yes"`
)

// foundUnlessHeard is for a node that may found a cluster, and that admitBlank has turned away with
// this cause. Silence does not show that a site is new, so its founder also needs the other nodes to confirm that.
func (l *Lifecycle) foundUnlessHeard(
	ctx context.Context, host *sdk.Host, remote *Remote, cause error, offer recovery.Offer, found func() error,
) plan.Step {
	if !errors.Is(cause, errSilence) {
		l.founding.end()
		return l.AwaitCluster(ctx, host, cause)
	}
	left, err := l.HasLeft(host)
	if left = left || err != nil; left && !l.Site.Founder {
		return AwaitReturn()
	}
	if peer, heard := remote.findEtcd(ctx); heard {
		l.founding.end()
		return plan.Await("the cluster that has a member at %s to answer, rather than found a second one", peer)
	}
	restores := l.restoresInstead(offer)
	// Workers have none of the cluster's data, and go on under a restored control plane.
	onlyWorkersToAsk := len(l.Site.PlannedNodes().Only(true)) == 1 && !plannedAlone(l.Site) && !left
	if l.Site.Founder && (!restores || !onlyWorkersToAsk) {
		if wait := l.awaitedBeforeFounding(ctx, host, remote, left); wait != nil {
			return plan.Await("%v", wait)
		}
		l.founding.agree()
	}
	if restores {
		return l.planRecovery(ctx, host, offer)
	}
	return plan.Fix(func() error {
		l.founding.end()
		return found()
	}, "no cluster answers, so this node founds one")
}

// awaitedBeforeFounding says what a founder has to wait for before it may take the site for new.
func (l *Lifecycle) awaitedBeforeFounding(ctx context.Context, host *sdk.Host, remote *Remote, left bool) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return fmt.Errorf("this node's address: %w", err)
	}
	listenErr := l.founding.keepUp(ctx, l.Site, node.Address)
	heard, overruled := l.founding.heard()
	const wayOut = "If no node has a cluster, " + foundCommand + " founds one"
	switch lacking := lacking(l.Site, l.plannedName(node), heard); {
	case overruled:
	case listenErr != nil:
		return fmt.Errorf("port %d, to hear from the other nodes: %w. %s", pollPort, listenErr, wayOut)
	case lacking != "":
		return fmt.Errorf("the cluster to answer at %s, or for confirmation from %s that the site is new. %s",
			remote, lacking, wayOut)
	case plannedAlone(l.Site) && left:
		return fmt.Errorf("the cluster that this node has shared with others to answer at %s. %s", remote, wayOut)
	case plannedAlone(l.Site) && time.Since(l.Started) < l.Site.FounderWait:
		return fmt.Errorf("%s to pass with no answer from %s, before it founds the cluster", l.Site.FounderWait, remote)
	}
	return nil
}

// plannedName is the drop-in's name for the node, which may have taken another at its first boot.
func (l *Lifecycle) plannedName(node sdk.NodeFacts) string {
	return cmp.Or(l.Board.Node.Name, node.Name)
}

// admitFounder hears the other nodes in the time that it takes the cluster to be silent.
func (l *Lifecycle) admitFounder(ctx context.Context, host *sdk.Host, remote *Remote) ([]netip.Addr, error) {
	if l.founding.justAgreed() {
		return nil, errkind.Mark(fmt.Errorf("the cluster to answer at %s", remote), errSilence)
	}
	if node, err := host.Facts.Node(ctx); err == nil {
		_ = l.founding.keepUp(ctx, l.Site, node.Address) // awaitedBeforeFounding reports it
	}
	servers, cause := remote.admit(ctx, host)
	if !errors.Is(cause, errSilence) {
		l.founding.end()
	}
	return servers, cause
}

// FoundAnyway has the founder go ahead without the other nodes' replies. That lapses if a cluster is heard.
func (l *Lifecycle) FoundAnyway() error {
	if !l.founding.overrule() {
		return errors.New(`this node is not waiting to found a site: that takes a blank disk, the founder's ` +
			`drop-in, and no cluster that answers; "keelson status" says what it does`)
	}
	return nil
}

// founding is what a blank founder has heard. None of it is stored, so every boot asks afresh.
type founding struct {
	mu sync.Mutex
	// abandon is nil unless a founding is under way.
	abandon *time.Timer
	// stop, if set, ends the listening at address.
	stop      func()
	address   netip.Addr
	replies   map[reply]time.Time
	overruled bool
	agreed    time.Time
}

// keepUp begins the founding, or keeps it going. It fails if the other nodes cannot be heard.
func (f *founding) keepUp(ctx context.Context, site bootstrap.Site, address netip.Addr) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.abandon == nil {
		f.abandon, f.replies = time.AfterFunc(abandonAfter, f.end), map[reply]time.Time{}
	}
	f.abandon.Reset(abandonAfter)
	if f.address != address {
		f.stopListening()
	}
	if f.stop == nil && !plannedAlone(site) {
		f.address = address
		f.stop, err = listenForReplies(ctx, site, address, f.hear)
	}
	return err
}

func (f *founding) stopListening() {
	if f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

func (f *founding) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopListening(); f.abandon != nil {
		f.abandon.Stop()
	}
	f.abandon, f.replies, f.overruled, f.agreed = nil, nil, false, time.Time{}
}

func (f *founding) hear(from reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replies != nil {
		f.replies[from] = time.Now()
	}
}

func (f *founding) heard() (replies []reply, overruled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for from, when := range f.replies {
		if time.Since(when) < replyLasts {
			replies = append(replies, from)
		}
	}
	return replies, f.overruled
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
