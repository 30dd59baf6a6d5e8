package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/sdk/private/retry"
)

// Named is an object of a kind that has no namespace.
type Named interface{ Key() string }

// Mirror keeps a copy of a collection, by listing it and then watching.
type Mirror[Object Named] struct {
	Client *Client
	Path   string
	// Changed is called after each change, and must not block.
	Changed func()

	mu      sync.Mutex
	objects map[string]Object
}

// All returns the objects as last seen, and whether they have ever been listed.
func (m *Mirror[Object]) All() (objects []Object, listed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects)), m.objects != nil
}

// Run follows the collection until ctx ends.
func (m *Mirror[Object]) Run(ctx context.Context, log *slog.Logger) {
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second, Jitter: true}
	for lastError := ""; ; {
		version, err := m.list(ctx)
		for err == nil {
			began := time.Now()
			if version, err = m.watch(ctx, version); time.Since(began) > backoff.Max {
				backoff.Reset()
				lastError = ""
			} else if err == nil {
				err = errors.New("the watch ended at once")
			}
		}
		if ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			log.Warn("will list again", "path", m.Path, "cause", err)
		}
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

type versioned struct {
	Metadata struct{ ResourceVersion string }
}

func (m *Mirror[Object]) list(ctx context.Context) (version string, err error) {
	var list struct {
		versioned
		Items []Object
	}
	if err := m.Client.Get(ctx, m.Path, &list); err != nil {
		return "", err
	}
	m.change(func() {
		m.objects = map[string]Object{}
		for _, object := range list.Items {
			m.objects[object.Key()] = object
		}
	})
	return list.Metadata.ResourceVersion, nil
}

// watch returns the version to go on from, when the server ends the watch normally.
func (m *Mirror[Object]) watch(ctx context.Context, version string) (string, error) {
	query := "?watch=true&allowWatchBookmarks=true&resourceVersion=" + url.QueryEscape(version)
	stream, err := m.Client.open(ctx, http.MethodGet, m.Path+query, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return "", fmt.Errorf("watch: %w", err)
		}
		if version, err = m.handleEvent(event.Type, event.Object); err != nil {
			return "", err
		}
	}
}

func (m *Mirror[Object]) handleEvent(eventType string, text []byte) (version string, err error) {
	if eventType == "ERROR" {
		return "", fmt.Errorf("the watch failed: %s", text)
	}
	var object Object
	var at versioned
	if err := errors.Join(json.Unmarshal(text, &object), json.Unmarshal(text, &at)); err != nil {
		return "", err
	}
	switch eventType {
	case "ADDED", "MODIFIED":
		m.change(func() { m.objects[object.Key()] = object })
	case "DELETED":
		m.change(func() { delete(m.objects, object.Key()) })
	}
	return at.Metadata.ResourceVersion, nil
}

func (m *Mirror[Object]) change(edit func()) {
	m.mu.Lock()
	edit()
	m.mu.Unlock()
	m.Changed()
}
