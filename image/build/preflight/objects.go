package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

const (
	parallelism = 4
	// largeObject is the size from which etcd may refuse what a dry run takes.
	largeObject = 1 << 20
)

// refusal is a fault in an object, which is named by its indexes.
type refusal struct {
	Addon, Object int
	fault
}

// entry is an object that is being checked.
type entry struct {
	addon, index int
	// object has samples in place of placeholders.
	object  sdk.Object
	samples samples
	ref     sdk.Ref
	faults  []fault
	// unchecked means that the server does not have the object's kind.
	unchecked bool
}

func (e *entry) is(group, kind string) bool {
	return api.Group(e.ref.APIVersion) == group && e.ref.Kind == kind
}

func (e *entry) isNamespace() bool  { return e.is("", "Namespace") }
func (e *entry) isDefinition() bool { return e.is("apiextensions.k8s.io", "CustomResourceDefinition") }

// checkObjects also checks the API server's flags, as it is started with them.
func (ch *checker) checkObjects(ctx context.Context, known sdk.Problems) (result, error) {
	if ch.board.Config.Board.Cluster.Engine == "" {
		return result{}, nil
	}
	flags, groups := notRefused(ch.tables.serverFlags(), known), ch.tables.engineGroups()
	return ch.answer(ctx, query{
		doing: "checking the objects with " + apiServer, slow: true, programs: []string{etcd, apiServer},
		input: []any{flags, groups, ch.board.Addons},
		run: func(ctx context.Context, box *sandbox, m resultCache) (v result, err error) {
			s, err := startEtcd(ctx, box)
			if err != nil {
				return v, err
			}
			defer s.stop()
			if enforcesBaseline(ch.board.Addons) {
				if err := s.enforceBaseline(); err != nil {
					return v, err
				}
			}
			v.Problems, err = findRefused(ctx, apiServer, flags, func(ctx context.Context, flags []setting) (string, error) {
				return s.startAPI(ctx, ch.tables.serverArgs(flags))
			})
			if err != nil || len(v.Problems) > 0 { // other flags would serve other kinds
				return v, err
			}
			c, err := connect(s.config)
			if err != nil {
				return v, err
			}
			defer c.conn.Close()
			m.scope += fmt.Sprint(argsOf(flags))
			return newCluster(c, m, ch.board.Addons, groups).check(ctx)
		},
	})
}

// cluster is an API server with all of a board's objects. Only what others
// depend on is stored, so no webhook and no aggregated API is ever called.
type cluster struct {
	client
	results   resultCache
	entries   []*entry
	operators operators
	notes     []string
	// baseline is the Pod Security level of a namespace that has no label.
	baseline bool
}

func newCluster(c client, m resultCache, addons []Addon, engineGroups []string) *cluster {
	cl := &cluster{client: c, results: m, operators: findOperators(addons, engineGroups)}
	cl.baseline = enforcesBaseline(addons)
	for a, addon := range addons {
		for i, object := range addon.Objects {
			e := &entry{addon: a, index: i, ref: object.Ref()}
			e.object, e.samples = withSamples(object, addon.Types)
			cl.entries = append(cl.entries, e)
		}
	}
	return cl
}

func (c *cluster) where(wanted func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(c.entries), func(e *entry) bool { return !wanted(e) })
}

func (c *cluster) check(ctx context.Context) (v result, err error) {
	isPrerequisite := func(e *entry) bool { return e.isNamespace() || e.isDefinition() }
	if err := c.tryAll(ctx, c.where(isPrerequisite)); err != nil {
		return v, err
	}
	for _, step := range []func(context.Context) error{c.prepareKinds, c.prepareNamespaces, c.prepareLevels} {
		if err := step(ctx); err != nil {
			return v, err
		}
	}
	if err := c.tryAll(ctx, c.where(func(e *entry) bool { return !isPrerequisite(e) && !e.unchecked })); err != nil {
		return v, err
	}
	if err := c.storeTheRest(ctx); err != nil {
		return v, err
	}
	for _, e := range c.entries {
		for _, f := range e.faults {
			v.Refusals = append(v.Refusals, refusal{e.addon, e.index, f})
		}
	}
	v.Notes = c.notes
	return v, nil
}

func (c *cluster) tryAll(ctx context.Context, entries []*entry) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, e := range entries {
		group.Go(func() (err error) {
			ask := func() ([]fault, error) { return c.try(ctx, e) }
			if e.isDefinition() && len(e.samples) == 0 { // these take most of the time, and depend on no other object
				e.faults, err = askOnce(ctx, c.results, "", e.object, ask)
				return err
			}
			faults, err := ask()
			e.faults = append(e.faults, faults...)
			return err
		})
	}
	return group.Wait()
}

func (c *cluster) try(ctx context.Context, e *entry) ([]fault, error) {
	if _, err := c.conn.Resolve(ctx, e.ref.APIVersion, e.ref.Kind); errors.Is(err, api.ErrUnknownKind) {
		return nil, nil // prepareKinds says why
	}
	c.dropKnownPriority(e.object)
	faults, err := c.faultsOf(ctx, e.object)
	for err == nil && e.samples.retype(e.object, faults) {
		faults, err = c.faultsOf(ctx, e.object)
	}
	if err == nil && len(faults) == 0 {
		faults, err = c.podFaults(ctx, e)
	}
	return append(slices.DeleteFunc(faults, e.samples.explain), imageFaults(e.object)...), err
}

// storeTheRest finds what a dry run does not: a node port that is out of range
// or taken, and an object that is too large for etcd.
func (c *cluster) storeTheRest(ctx context.Context) error {
	seen := map[sdk.Ref]bool{}
	for _, e := range c.where(func(e *entry) bool { return len(e.faults) == 0 && !e.unchecked }) {
		object := e.object
		if e.is("", "Service") {
			object = withFixedPortsOnly(object)
		} else if data, _ := json.Marshal(object); len(data) < largeObject { // it came as JSON
			object = nil
		}
		if object == nil || seen[e.ref] {
			continue
		}
		seen[e.ref] = true
		status, err := c.store(ctx, object)
		if err != nil {
			return fmt.Errorf("%s: %w", e.ref, err)
		}
		e.faults = slices.DeleteFunc(parseFaults(e.object, status), e.samples.explain)
	}
	return nil
}

// withFixedPortsOnly returns nil for a Service that fixes no node port. None is
// left to chance, where it could take one that a later Service asks for.
func withFixedPortsOnly(service sdk.Object) sdk.Object {
	ports := service.Objects("spec", "ports")
	if !slices.ContainsFunc(ports, func(p sdk.Object) bool { return p.Int("nodePort") != 0 }) {
		return nil
	}
	fixed := service.Clone()
	fixed["spec"] = sdk.Object{"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": ports}
	return fixed
}
