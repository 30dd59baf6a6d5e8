package sets

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// admissionLag is ample for the API server's admission to learn of a namespace's new labels.
const admissionLag = 10 * time.Second

// grants is what one call knows of the namespaces that its set's pods may need opened.
type grants struct {
	mu sync.Mutex
	// openSince has those that have been found or made open.
	openSince map[string]time.Time
}

// namespaces implements [podsecurity.Namespaces]. The labels are no one set's, so it has a manager of its own.
type namespaces struct{ *api.Conn }

func (n namespaces) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	return n.Conn.Patch(ctx, ref, patch, "keelson-pod-security")
}

// grantPods has Pod Security admit the set's pods, and no longer those that have left it.
func (p *plan) grantPods(ctx context.Context, addon podsecurity.Addon) error {
	if !p.PodSecurity {
		addon = nil
	}
	names := addon.Namespaces()
	for _, e := range p.inventory.sorted() {
		if name := podsecurity.Concerned(e.ref()); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		namespace, err := podsecurity.Give(ctx, namespaces{p.conn}, name, p.Name, addon.Needs)
		if err != nil {
			return fmt.Errorf("set the Pod Security level of namespace %s: %w", name, err)
		}
		if podsecurity.IsOpen(namespace) {
			p.grants.noteOpen(name)
		}
	}
	return nil
}

func (g *grants) noteOpen(namespace string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.openSince == nil {
		g.openSince = map[string]time.Time{}
	}
	if g.openSince[namespace].IsZero() {
		g.openSince[namespace] = time.Now()
	}
}

// lagging says whether a refusal may go by labels that the namespace has no more.
func (g *grants) lagging(namespace string, refusal error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Contains(refusal.Error(), "violates PodSecurity") && time.Since(g.openSince[namespace]) < admissionLag
}

func (p *plan) checkGrants(ctx context.Context) (sdk.Status, error) {
	if !p.PodSecurity {
		return sdk.Ready(), nil
	}
	addon := podsecurity.Addon(p.Objects)
	for _, name := range addon.Namespaces() {
		namespace, err := orNil(p.hub.Get(ctx, podsecurity.NamespaceRef(name)))
		if err != nil {
			return sdk.Status{}, err
		}
		if namespace != nil && !addon.Needs(namespace).IsApplied(namespace, p.Name) {
			return sdk.Drifted("Namespace %s lacks the Pod Security labels for these pods", name), nil
		}
	}
	return sdk.Ready(), nil
}
