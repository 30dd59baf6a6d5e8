package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk/private/retry"
)

// These pace a watch that the API refuses. One that lost the API is started
// again as soon as that is back.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = 10 * time.Second
)

type feedKey struct {
	api.Selection
	// versioned has the feed keep each object's resource version.
	versioned bool
}

// objectName is an object of a feed. The zero value stands for all of them.
type objectName struct{ namespace, name string }

// feed is one watch, kept up across expiry and restarts of the API.
type feed struct {
	conn *api.Conn
	key  feedKey
	// tried closes after the first list. Later changes reach the readers: as
	// events, or if the list failed, as a wake-up when one succeeds.
	tried   chan struct{}
	readers reads.Topics[objectName]

	mu       sync.Mutex
	versions map[objectName]string
}

func (h *Hub) holdFeed(key feedKey) (*feed, func()) {
	return h.feeds.hold(h.conn.Context(), key, func() *feed {
		return &feed{conn: h.conn, key: key, tried: make(chan struct{})}
	})
}

func (f *feed) run(ctx context.Context) {
	healthChanged := f.conn.HealthChanged()
	from, err := f.list(ctx)
	close(f.tried)
	backoff := retry.Backoff{First: firstPause, Max: lastPause}
	for {
		if err == nil {
			began := time.Now()
			err = f.follow(ctx, from)
			if time.Since(began) > lastPause {
				backoff.Reset()
			}
			f.setVersions(nil)
			if !errors.Is(err, api.ErrExpired) {
				f.wakeAll()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-healthChanged:
			backoff.Reset()
		case <-time.After(backoff.Next()):
		}
		healthChanged = f.conn.HealthChanged()
		// Never resume after a failure: etcd may have been restored meanwhile.
		if from, err = f.list(ctx); err == nil {
			f.wakeAll()
		}
	}
}

func (f *feed) list(ctx context.Context) (string, error) {
	if !f.key.versioned {
		return f.conn.Scan(ctx, f.key.Selection, nil)
	}
	versions := map[objectName]string{}
	from, err := f.conn.Scan(ctx, f.key.Selection, func(object *metav1.ObjectMeta) bool {
		versions[objectName{object.Namespace, object.Name}] = object.ResourceVersion
		return true
	})
	if err == nil {
		f.setVersions(versions)
	}
	return from, err
}

// follow watches until that fails, and resumes when a watch merely ends.
func (f *feed) follow(ctx context.Context, from string) (err error) {
	for err == nil {
		began := time.Now()
		from, err = f.conn.Watch(ctx, f.key.Selection, from, f.changed)
		if err == nil && retry.Sleep(ctx, firstPause-time.Since(began)) != nil {
			return ctx.Err()
		}
	}
	return err
}

func (f *feed) changed(object *metav1.ObjectMeta, gone bool) {
	name := objectName{object.Namespace, object.Name}
	f.mu.Lock()
	if gone {
		delete(f.versions, name)
	} else if f.versions != nil {
		f.versions[name] = object.ResourceVersion
	}
	f.mu.Unlock()
	f.readers.ChangedWhere(func(read objectName) bool { return read == name || read == objectName{} })
}

func (f *feed) wakeAll() { f.readers.ChangedWhere(func(objectName) bool { return true }) }

func (f *feed) setVersions(versions map[objectName]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.versions = versions
}

func (f *feed) version(name objectName) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.versions[name]
}

// subscribe returns once no later change to the object can be missed.
func (h *Hub) subscribe(ctx context.Context, key feedKey, name objectName, wake func()) (*feed, func(), error) {
	f, drop := h.holdFeed(key)
	unsubscribe := f.readers.Subscribe(name, wake)
	release := func() {
		unsubscribe()
		drop()
	}
	select {
	case <-f.tried:
		return f, release, nil
	case <-ctx.Done():
		release()
		return nil, nil, ctx.Err()
	}
}
