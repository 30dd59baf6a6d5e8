package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

// Discovery follows a new definition by a moment, and has no watch of its own.
// So it is asked a few times after each such change, at growing intervals.
const firstLook = 20 * time.Millisecond

type kindKey struct{ apiVersion, kind string }

type kindState int

const (
	served kindState = iota
	absent
	unknown
)

func stateOf(resolveErr error) kindState {
	switch {
	case resolveErr == nil:
		return served
	case errors.Is(resolveErr, api.ErrUnknownKind):
		return absent
	}
	return unknown
}

// kindWatch wakes the readers of a kind that could not be resolved, when the
// answer differs from the one that they got.
type kindWatch struct {
	hub     *Hub
	key     kindKey
	poke    chan struct{}
	readers reads.Topics[kindState]

	mu   sync.Mutex
	last kindState
}

func (h *Hub) noteKind(ctx context.Context, key kindKey, saw kindState) error {
	return reads.Note(ctx, func(wake func()) (func(), error) {
		k, drop := h.kinds.acquire(h.conn.Context(), key, func() *kindWatch {
			return &kindWatch{hub: h, key: key, poke: make(chan struct{}, 1), last: saw}
		})
		unsubscribe := k.readers.Subscribe(saw, wake)
		k.mu.Lock()
		if k.last != saw {
			k.lookAgain()
		}
		k.mu.Unlock()
		return func() {
			unsubscribe()
			drop()
		}, nil
	})
}

func (k *kindWatch) lookAgain() {
	select {
	case k.poke <- struct{}{}:
	default:
	}
}

func (k *kindWatch) run(ctx context.Context) {
	for _, source := range []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		key := watchKey{Selection: api.Selection{Resource: api.Resource{GroupVersionResource: source}}}
		_, release, err := k.hub.subscribe(ctx, key, objectName{}, k.lookAgain)
		if err != nil {
			return
		}
		defer release()
	}
	backoff := retry.Backoff{First: firstLook, Max: lastPause}
	for retry.Sleep(ctx, firstLook) == nil {
		var again <-chan time.Time
		if state, pause := k.look(ctx), backoff.Next(); state == unknown || (state == absent && pause < lastPause) {
			again = time.After(pause)
		}
		select {
		case <-ctx.Done():
		case <-k.poke:
			backoff.Reset()
		case <-again:
		}
	}
}

func (k *kindWatch) look(ctx context.Context) kindState {
	_, err := k.hub.conn.Resolve(ctx, k.key.apiVersion, k.key.kind)
	state := stateOf(err)
	k.mu.Lock()
	k.last = state
	k.mu.Unlock()
	k.readers.ChangedWhere(func(saw kindState) bool { return saw != state })
	return state
}

// Resolve finds a kind's resource. If it cannot, the reader is woken when that
// changes. Either way it is woken when the API is lost or back.
func (h *Hub) Resolve(ctx context.Context, apiVersion, kind string) (api.Resource, error) {
	h.health.Note(ctx, struct{}{})
	resource, err := h.conn.Resolve(ctx, apiVersion, kind)
	if err != nil && !errors.Is(err, sdk.ErrPermanent) {
		err = errors.Join(err, h.noteKind(ctx, kindKey{apiVersion, kind}, stateOf(err)))
	}
	return resource, err
}
