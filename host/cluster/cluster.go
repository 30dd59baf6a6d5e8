// Package cluster lets the hosts of several nodes keep one set of
// cluster-scoped components. docs/cluster-scope.md has the rules.
package cluster

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/cluster/marks"
	"keelson.dev/keelson/host/cluster/readers"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// Manager is the field manager of the host's own writes.
const Manager = "keelson"

// Options is what the coordinator needs from the rest of the host. What the
// functions read is followed.
type Options struct {
	Log  hclog.Logger
	Kube *kube.Client
	// Node fails until this node may use the Kubernetes API.
	Node func(ctx context.Context) (sdk.NodeFacts, error)
	// Wishes says what this node would have the cluster run.
	Wishes func(ctx context.Context) (Wishes, error)
	// Reads says what the components' Checks read.
	Reads func(ctx context.Context) (readers.Needs, error)
	// Health says how this node stands, given what its Node says so far.
	Health func(ctx context.Context, published Health) Health
	// LeaseDuration is how long a silent applier is waited for. Zero is 15 s.
	LeaseDuration time.Duration
}

// Coordinator is one node's part in the cluster.
type Coordinator struct {
	Options
	api      sdk.Kube
	election election
	// lapsed is when this node last took the Lease from another, by name.
	lapsed  sync.Map
	changes reads.Topics[struct{}]

	mu      sync.Mutex
	roll    roll
	trouble map[string]string
}

// New returns a coordinator that knows nothing until it runs.
func New(options Options) *Coordinator {
	if options.LeaseDuration == 0 {
		options.LeaseDuration = defaultLeaseDuration
	}
	return &Coordinator{Options: options, api: options.Kube.For(Manager), trouble: map[string]string{}}
}

// Run takes part until ctx ends. The Lease is kept, for this node's next boot.
func (c *Coordinator) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { Follow(ctx, c.Log, c.elect) })
	loops.Go(func() { Follow(ctx, c.Log, (&herald{Coordinator: c}).step) })
	for what, step := range map[string]func(context.Context) error{
		"tell the cluster this node's settings": c.publish,
		"give workers their read access":        c.whileLeading(c.grantReads),
		"set workers' labels and taints":        c.whileLeading(c.markWorkers),
		"hand the applier's Lease on":           c.whileLeading(c.yield),
	} {
		loops.Go(func() {
			Follow(ctx, c.Log, func(ctx context.Context) (time.Duration, error) { return 0, c.report(what, step(ctx)) })
		})
	}
	loops.Wait()
	c.endTerm()
}

// current returns the last roll call, and notes it as read.
func (c *Coordinator) current(ctx context.Context) roll {
	c.changes.Note(ctx, struct{}{})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roll
}

func (c *Coordinator) update(change func(*roll)) {
	c.mu.Lock()
	before := c.roll
	change(&c.roll)
	same := reflect.DeepEqual(before.peers, c.roll.peers) && before.self == c.roll.self &&
		before.holder == c.roll.holder && before.term == c.roll.term
	c.mu.Unlock()
	if !same {
		c.changes.Changed(struct{}{})
	}
}

// whileLeading leaves a single node alone: all these duties are to others.
func (c *Coordinator) whileLeading(duty func(context.Context, roll) error) func(context.Context) error {
	return func(ctx context.Context) error {
		r := c.current(ctx)
		if !r.leading() || len(r.peers) == 0 {
			return nil
		}
		ctx, stop := r.during(ctx)
		defer stop()
		return duty(ctx, r)
	}
}

func (c *Coordinator) markWorkers(ctx context.Context, r roll) error {
	wanted := map[string]marks.Marks{}
	for _, p := range r.peers {
		if p.role == sdk.Worker && p.wishes != nil {
			wanted[p.name] = p.wishes.Marks
		}
	}
	return marks.Set(ctx, c.api, wanted)
}

func (c *Coordinator) grantReads(ctx context.Context, r roll) error {
	needs, err := c.Reads(ctx)
	if err != nil {
		return err
	}
	for _, p := range r.peers {
		if p.role == sdk.ControlPlane && p.wishes != nil {
			for name := range p.wishes.Components {
				needs.Sets = append(needs.Sets, name)
			}
		}
	}
	return readers.Grant(ctx, c.Kube, Manager, leaseRef(), needs)
}

// report keeps a failure for status, unless it is only a lost race.
func (c *Coordinator) report(what string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.trouble, what); err != nil && !errors.Is(err, sdk.ErrConflict) && !errors.Is(err, context.Canceled) {
		c.trouble[what] = "cannot " + what + ": " + err.Error()
	}
	return err
}
