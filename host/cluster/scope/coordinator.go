// Package scope is cluster scope: it lets the hosts of several nodes keep one set of cluster-scoped components.
//
// Each node publishes on its Node how it defines each component (requests.go), as a hash called a stamp
// (stamp.go). The control-plane node that holds a Lease is the applier (election.go). It changes a component
// only when the nodes agree (agreement.go), and writes the stamp into the component's inventory, a ConfigMap.
// From those, each node decides whether to apply, check or wait (decision.go), and does so (component.go).
// docs/cluster-scope.md has the rules.
package scope

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/host/cluster/nodelabels"
	"keelson.dev/keelson/host/cluster/readers"
	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/host/upgrades/baseline"
	"keelson.dev/keelson/sdk"
)

// Baseline is what worked under the last OS release.
type Baseline interface {
	NoteShared(component string, shared baseline.Shared)
	FoundBroken(component string) bool
}

// Coordinator is the feature that plays this node's part in the cluster. It is safe for concurrent use.
type Coordinator struct {
	feature.Env
	Kube     *kube.Client
	Hosts    *sdkhost.Builder
	Baseline Baseline
	// LeaseDuration is how long a silent applier is waited for. Zero is 15 s.
	LeaseDuration time.Duration

	api      sdk.Kube
	election election
	// lapsed is when this node last took the Lease from another, by name.
	lapsed sync.Map
	// digests has a cachedDigest for each component, by name.
	digests  sync.Map
	attempts attempts
	changes  reads.Topics[struct{}]

	mu       sync.Mutex
	members  membership
	failures map[string]string
}

// Register adds the loops that take part in the cluster. When they end the Lease is kept, for the next boot.
func (c *Coordinator) Register(registry *feature.Registry) {
	c.Log, c.LeaseDuration = c.Log.Named("cluster"), cmp.Or(c.LeaseDuration, defaultLeaseDuration)
	c.api, c.failures = c.Kube.For(feature.FieldManager), map[string]string{}
	registry.Follow(c.Log, c.elect)
	for what, step := range map[string]func(context.Context) error{
		"tell the cluster this node's settings": c.publish,
		"give workers their read access":        c.whileLeading(c.grantReads),
		"set workers' labels and taints":        c.whileLeading(c.labelWorkers),
		"hand the applier's Lease on":           c.whileLeading(c.yield),
	} {
		registry.Follow(c.Log, func(ctx context.Context) (time.Duration, error) { return 0, c.report(what, step(ctx)) })
	}
	registry.OnClose(c.endTerm)
	registry.Warn(c.warnings)
	control.Overrule.Handle(registry.Control, func(ctx context.Context, node string) (control.None, error) {
		return control.None{}, c.overrule(ctx, node)
	})
}

// Shared reports whether a component is kept together with other nodes.
func Shared(v *running.View, node *graph.Node) bool {
	return node.Scope == sdk.ClusterScope && v.Has(sdk.KubernetesAPI)
}

// Duties returns this node's duties under a view's config.
func Duties(v *running.View) roles.Duties { return roles.Of(v.Config.Board.Node.Role) }

// whileLeading skips a single node: all these duties are to others.
func (c *Coordinator) whileLeading(duty func(context.Context, membership) error) func(context.Context) error {
	return func(ctx context.Context) error {
		m := c.current(ctx)
		if !m.leading() || len(m.peers) == 0 {
			return nil
		}
		ctx, stop := m.during(ctx)
		defer stop()
		return duty(ctx, m)
	}
}

func (c *Coordinator) labelWorkers(ctx context.Context, m membership) error {
	wanted := map[string]nodelabels.Request{}
	for _, p := range m.peers {
		if p.duties.AsksForLabels && p.requests != nil {
			wanted[p.name] = p.requests.Labels
		}
	}
	return nodelabels.Set(ctx, c.api, wanted)
}

// grantReads also covers components that are not applicable here, as they may be on a worker.
func (c *Coordinator) grantReads(ctx context.Context, m membership) error {
	v, err := c.Running.Current(ctx)
	if err != nil {
		return err
	}
	var needs readers.Needs
	for _, node := range v.Graph.Nodes {
		if node.Fault != "" {
			continue
		}
		needs.Rules = append(needs.Rules, node.Reads...)
		for _, condition := range node.ReadyWhen {
			needs.Objects = append(needs.Objects, condition.Object)
		}
		if node.Scope == sdk.ClusterScope {
			needs.Sets = append(needs.Sets, node.Name)
		}
	}
	for _, p := range m.peers {
		if p.duties.Decides && p.requests != nil {
			needs.Sets = slices.AppendSeq(needs.Sets, maps.Keys(p.requests.Components))
		}
	}
	return readers.Grant(ctx, c.Kube, feature.FieldManager, leaseRef(), needs)
}

// report keeps a failure for the status, unless it is only a lost race.
func (c *Coordinator) report(what string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.failures, what)
	if err != nil && !errors.Is(err, sdk.ErrConflict) && !errors.Is(err, context.Canceled) {
		c.failures[what] = "cannot " + what + ": " + err.Error()
	}
	return err
}

func (c *Coordinator) warnings() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.members.peers) == 0 {
		return nil
	}
	return slices.Sorted(maps.Values(c.failures))
}
