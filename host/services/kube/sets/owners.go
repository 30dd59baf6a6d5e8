package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// dataCheck finds what the garbage collector would delete with an object. It
// reads everything once, and so serves one pass over a set.
type dataCheck struct {
	conn    *api.Conn
	manager string
	lists   map[sdk.Ref][]dependent
	// owners has the owners of each owner that was looked up, by its UID.
	owners map[string][]owner
}

// dependent is an object that may go with its owners.
type dependent struct {
	ref     sdk.Ref
	managed bool
	owners  []owner
}

type owner struct {
	ref sdk.Ref
	uid string
}

func (p *plan) newDataCheck() *dataCheck {
	return &dataCheck{conn: p.conn, manager: p.Manager, lists: map[sdk.Ref][]dependent{}, owners: map[string][]owner{}}
}

func (s *dataCheck) ownsVolume(ctx context.Context, live sdk.Object) (string, error) {
	if live.Ref().Namespace != "" {
		return s.owns(ctx, live, "PersistentVolumeClaim")
	}
	return s.owns(ctx, live, "PersistentVolumeClaim", "PersistentVolume")
}

// owns names an object of the core kinds that live owns, directly or through others.
func (s *dataCheck) owns(ctx context.Context, live sdk.Object, kinds ...string) (string, error) {
	for _, kind := range kinds {
		dependents, err := s.list(ctx, kind, live.Ref().Namespace)
		if err != nil {
			return "", err
		}
		for _, d := range dependents {
			switch owned, err := s.leadsTo(ctx, d.owners, live.String("metadata", "uid")); {
			case err != nil:
				return "", fmt.Errorf("check whether %s owns %s: %w", live.Ref(), d.ref, err)
			case owned:
				return "it owns " + d.ref.String(), nil
			}
		}
	}
	return "", nil
}

// list takes all namespaces for "", as a cluster-scoped owner may have dependents in any.
func (s *dataCheck) list(ctx context.Context, kind, namespace string) ([]dependent, error) {
	key := sdk.Ref{Kind: kind, Namespace: namespace}
	if dependents, listed := s.lists[key]; listed {
		return dependents, nil
	}
	resource, err := s.conn.Resolve(ctx, "v1", kind)
	if err != nil {
		return nil, err
	}
	var dependents []dependent
	selection := api.Selection{Resource: resource, Namespace: namespace}
	_, err = s.conn.Scan(ctx, selection, func(object *metav1.ObjectMeta) bool {
		d := dependent{ref: resource.Ref(object.Namespace, object.Name), managed: object.Labels[managedLabel] != ""}
		for _, o := range object.OwnerReferences {
			ref := sdk.Ref{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: object.Namespace, Name: o.Name}
			if kindOf(ref) == "/Pod" && o.Controller != nil && *o.Controller {
				return true // an ephemeral volume, which ends with its pod in any case
			}
			d.owners = append(d.owners, owner{ref, string(o.UID)})
		}
		dependents = append(dependents, d)
		return true
	})
	if err != nil {
		return nil, err
	}
	s.lists[key] = dependents
	return dependents, nil
}

// leadsTo follows owners upwards. References may form a cycle.
func (s *dataCheck) leadsTo(ctx context.Context, from []owner, uid string) (bool, error) {
	seen := map[string]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if next.uid == uid {
			return true, nil
		}
		if seen[next.uid] {
			continue
		}
		seen[next.uid] = true
		above, err := s.ownersOf(ctx, next)
		if err != nil {
			return false, err
		}
		queue = append(queue, above...)
	}
	return false, nil
}

func (s *dataCheck) ownersOf(ctx context.Context, o owner) ([]owner, error) {
	if above, known := s.owners[o.uid]; known {
		return above, nil
	}
	live, err := findAnyVersion(ctx, s.conn, o.ref)
	if err != nil && !errors.Is(err, sdk.ErrPermanent) { // a malformed reference leads nowhere
		return nil, err
	}
	var above []owner
	for _, next := range live.Objects("metadata", "ownerReferences") {
		ref := sdk.Ref{APIVersion: next.String("apiVersion"), Kind: next.String("kind"), Name: next.String("name")}
		ref.Namespace = o.ref.Namespace
		above = append(above, owner{ref, next.String("uid")})
	}
	s.owners[o.uid] = above
	return above, nil
}
