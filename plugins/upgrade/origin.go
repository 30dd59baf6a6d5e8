package upgrade

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	// networkComponent has meteredOutput, if the board has the network plugin.
	networkComponent, meteredOutput = "network", "metered"
	// meteredPoll bounds how long a download goes on over a backup link. The host watches nothing for an Apply.
	meteredPoll = 2 * time.Second
)

var errMetered = errors.New("the node is on a metered backup link, which this rollout is not allowed to download over")

// fetcher reads from a source, whose name is for people.
type fetcher func(ctx context.Context, from download.Source, name string) error

// fromAnywhere fetches some bytes from another node of the site if one has them, and otherwise from the origin.
func (t *transfer) fromAnywhere(ctx context.Context, want artifact.Blob, origin download.Source, fetch fetcher) error {
	if tried, err := t.site.fetch(ctx, want, fetch); tried {
		return err
	}
	return t.fromOrigin(ctx, func(ctx context.Context) error {
		probe, err := t.origin.Open(ctx, 0, 1)
		if err != nil {
			return err
		}
		if _ = probe.Close(); !probe.Ranged {
			return errNoRanges
		}
		return fetch(ctx, origin, "the server")
	})
}

// fromOrigin runs a fetch that crosses the site's uplink. A program's stays off a metered link, unless it is allowed.
func (t *transfer) fromOrigin(ctx context.Context, fetch func(context.Context) error) error {
	if t.state.Request.By == "" || t.state.Request.AllowMetered {
		return fetch(ctx)
	}
	if t.isMetered(ctx) {
		return errMetered
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for retry.Sleep(ctx, meteredPoll) == nil {
			if t.isMetered(ctx) {
				cancel(errMetered)
			}
		}
	}()
	if err := fetch(ctx); err == nil || !errors.Is(context.Cause(ctx), errMetered) {
		return err
	}
	return errMetered
}

func (j *job) isMetered(ctx context.Context) bool {
	metered, _ := j.host.Facts.Output(ctx, networkComponent, meteredOutput) // a link is not, unless it says so
	return metered == "true"
}
