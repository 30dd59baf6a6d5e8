package sets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// parallelism lets etcd commit several writes in one sync.
	parallelism = 8

	// waitAfterFailure bounds the wait once an object has failed, which may
	// be the very cause of the wait.
	waitAfterFailure = 3 * time.Second
	// saveTimeout is how long a cancelled apply may take to write its inventory.
	saveTimeout = 2 * time.Second
)

// waitError is an object that cannot be applied yet.
type waitError struct{ sdk.Status }

func (w waitError) Error() string { return "waiting for " + w.Message }

// asWait returns what an error waits for, if time is likely to cure it.
func asWait(err error) (sdk.Status, bool) {
	if webhook, ok := errors.AsType[*api.WebhookError](err); ok {
		return sdk.Waiting("webhook %s to answer%s", webhook.Name, webhook.Detail).WithProgress(webhook.Name), true
	}
	wait, ok := errors.AsType[waitError](err)
	return wait.Status, ok
}

// Apply applies a set, and then prunes the objects that are no longer in it.
func (k *Reconciler) Apply(ctx context.Context, hub *watch.Hub, set Set) error {
	ctx = reads.With(ctx, nil) // its own writes must not wake the caller
	p, err := k.plan(ctx, hub, set)
	if err != nil {
		return err
	}
	p.inventory.restamp(set.Stamp)
	var refs []sdk.Ref
	for _, it := range p.items {
		if it.placed {
			refs = append(refs, it.ref)
		}
	}
	if err := retryWaits(ctx, func() error { return p.inventory.register(ctx, refs...) }); err != nil {
		return err
	}
	if err = p.applyAll(ctx); err == nil {
		err = p.grantPods(ctx, p.Objects)
	}
	if err != nil {
		// What did succeed is recorded if it can be; else it is applied again.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		defer cancel()
		_ = p.inventory.save(ctx)
		return err
	}
	p.inventory.summary.Unfinished = false
	return retryWaits(ctx, func() error { return p.prune(ctx) })
}

// retryWaits repeats a step for as long as it has something to wait for.
func retryWaits(ctx context.Context, step func() error) error {
	var last sdk.Status
	// A CRD is served within moments; a webhook may take minutes.
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}
	for {
		err := step()
		wait, waiting := asWait(err)
		switch {
		case waiting:
			if wait.Token() != last.Token() {
				backoff.Reset()
			}
			last = wait
			progress.Report(ctx, wait.Message, wait.Token())
		case err == nil || ctx.Err() == nil || last.Message == "":
			return err
		}
		if backoff.Wait(ctx) != nil {
			return fmt.Errorf("gave up waiting for %s: %w", last.Message, context.Cause(ctx))
		}
	}
}

// applyAll goes through all tiers in each round, past objects that must wait:
// what they wait for may be in a later tier, as a webhook's backend is.
func (p *plan) applyAll(ctx context.Context) error {
	todo, moved, first := p.items, time.Now(), true
	var failures []error
	return retryWaits(ctx, func() error {
		var waiting []*item
		var waits []sdk.Status
		for i, err := range p.round(ctx, todo, first) {
			if wait, ok := asWait(err); ok {
				waiting, waits = append(waiting, todo[i]), append(waits, wait)
			} else if err != nil {
				failures = append(failures, err)
			}
		}
		if len(waiting) < len(todo) {
			moved = time.Now()
		}
		todo, first = waiting, false
		if len(todo) == 0 || (len(failures) > 0 && time.Since(moved) > waitAfterFailure) {
			return api.Summarise(failures)
		}
		return waitError{waits[0].WithProgress(fmt.Sprintf("%d objects to go; %s", len(todo), waits[0].Token()))}
	})
}

// round tries each item once, a tier at a time, and returns an error for each.
func (p *plan) round(ctx context.Context, items []*item, first bool) []error {
	results := make([]error, len(items))
	gate := newGate(p)
	var group errgroup.Group
	group.SetLimit(parallelism)
	current := prerequisites
	for i, it := range items {
		if previous := current; tierOf(it.ref) != current {
			current = tierOf(it.ref)
			_ = group.Wait() // failures are in results
			if previous < workloads && current >= workloads {
				_ = p.grantPods(ctx, p.Objects) // Apply tries again, and reports it
			}
		}
		if first && i > 0 && i%(4*parallelism) == 0 {
			progress.Report(ctx, fmt.Sprintf("%d more objects to be applied", len(items)-i), fmt.Sprint("applied ", i))
		}
		group.Go(func() error {
			results[i] = p.applyItem(ctx, gate, it)
			return nil
		})
	}
	_ = group.Wait()
	return results
}
