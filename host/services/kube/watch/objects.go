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

// These bound the backoff of a watch that the API refuses. One that lost the API
// is started again as soon as that is back.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = 10 * time.Second
)

type watchKey struct {
	api.Selection
	// versioned has the watch keep each object's resource version.
	versioned bool
}

// objectName is an object of a watch. The zero value stands for all of them.
type objectName struct{ namespace, name string }

// objectWatch is one watch, kept up across expiry and restarts of the API.
type objectWatch struct {
	conn *api.Conn
	key  watchKey
	// tried closes after the first list. Later changes reach the readers: as
	// events, or if the list failed, as a wake-up when one succeeds.
	tried   chan struct{}
	readers reads.Topics[objectName]

	mu       sync.Mutex
	versions map[objectName]string
}

func (h *Hub) acquireWatch(key watchKey) (*objectWatch, func()) {
	return h.watches.acquire(h.conn.Context(), key, func() *objectWatch {
		return &objectWatch{conn: h.conn, key: key, tried: make(chan struct{})}
	})
}

func (w *objectWatch) run(ctx context.Context) {
	healthChanged := w.conn.HealthChanged()
	from, err := w.list(ctx)
	close(w.tried)
	backoff := retry.Backoff{First: firstPause, Max: lastPause}
	for {
		if err == nil {
			began := time.Now()
			err = w.follow(ctx, from)
			if time.Since(began) > lastPause {
				backoff.Reset()
			}
			w.setVersions(nil)
			if !errors.Is(err, api.ErrExpired) {
				w.wakeAll()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-healthChanged:
			backoff.Reset()
		case <-time.After(backoff.Next()):
		}
		healthChanged = w.conn.HealthChanged()
		// Never resume after a failure: etcd may have been restored meanwhile.
		if from, err = w.list(ctx); err == nil {
			w.wakeAll()
		}
	}
}

func (w *objectWatch) list(ctx context.Context) (string, error) {
	if !w.key.versioned {
		return w.conn.Scan(ctx, w.key.Selection, nil)
	}
	versions := map[objectName]string{}
	from, err := w.conn.Scan(ctx, w.key.Selection, func(object *metav1.ObjectMeta) bool {
		versions[objectName{object.Namespace, object.Name}] = object.ResourceVersion
		return true
	})
	if err == nil {
		w.setVersions(versions)
	}
	return from, err
}

// follow watches until that fails, and resumes when a watch merely ends.
func (w *objectWatch) follow(ctx context.Context, from string) (err error) {
	ofNodes, reports := w.key.Resource.Group == "" && w.key.Resource.Resource == "nodes", heartbeats{}
	changed := func(object *metav1.ObjectMeta, gone bool) {
		name := w.record(object, gone)
		if !ofNodes || !reports.isRoutine(ctx, w.conn, object, gone) {
			w.readers.ChangedWhere(func(read objectName) bool { return read == name || read == objectName{} })
		}
	}
	for err == nil {
		began := time.Now()
		from, err = w.conn.Watch(ctx, w.key.Selection, from, changed)
		if err == nil && retry.Sleep(ctx, firstPause-time.Since(began)) != nil {
			return ctx.Err()
		}
	}
	return err
}

func (w *objectWatch) record(object *metav1.ObjectMeta, gone bool) objectName {
	name := objectName{object.Namespace, object.Name}
	w.mu.Lock()
	defer w.mu.Unlock()
	if gone {
		delete(w.versions, name)
	} else if w.versions != nil {
		w.versions[name] = object.ResourceVersion
	}
	return name
}

func (w *objectWatch) wakeAll() { w.readers.ChangedWhere(func(objectName) bool { return true }) }

func (w *objectWatch) setVersions(versions map[objectName]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.versions = versions
}

func (w *objectWatch) version(name objectName) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.versions[name]
}

// subscribe returns once no later change to the object can be missed.
func (h *Hub) subscribe(ctx context.Context, key watchKey, name objectName, wake func()) (*objectWatch, func(), error) {
	w, drop := h.acquireWatch(key)
	unsubscribe := w.readers.Subscribe(name, wake)
	release := func() {
		unsubscribe()
		drop()
	}
	select {
	case <-w.tried:
		return w, release, nil
	case <-ctx.Done():
		release()
		return nil, nil, ctx.Err()
	}
}
