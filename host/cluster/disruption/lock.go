// Package disruption takes a node out of service on purpose, one node of a
// cluster at a time. docs/disruption.md has the rules.
package disruption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/sdk"
)

// EmptyLock is the lock while nobody holds it. It is no Lease, because the API
// lets a kubelet write no Lease but its own.
func EmptyLock() sdk.Object {
	return sdk.Object{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": sdk.Object{"namespace": "kube-system", "name": "keelson-disruption"},
	}
}

// lock lists the nodes that are down on purpose, each with its reason. Only
// force, or a holder that is stuck, makes that more than one.
type lock struct {
	api sdk.Kube
	// object is nil until someone has made it.
	object sdk.Object
}

func readLock(ctx context.Context, api sdk.Kube) (lock, error) {
	object, err := api.Get(ctx, EmptyLock().Ref())
	if errors.Is(err, sdk.ErrNotFound) {
		err = nil
	}
	return lock{api: api, object: object}, err
}

func (l lock) reason(node string) string { return l.object.String("data", node) }

// take fails with [sdk.ErrConflict] if the lock has changed since it was read.
func (l lock) take(ctx context.Context, node, reason string) error {
	if l.object != nil {
		return patch(ctx, l.api, l.object.Ref(), sdk.Object{
			"metadata": sdk.Object{"resourceVersion": l.object.Get("metadata", "resourceVersion")},
			"data":     sdk.Object{node: reason},
		})
	}
	first := EmptyLock()
	first.Set(reason, "data", node)
	body, err := json.Marshal(first)
	if err == nil {
		path := "/api/v1/namespaces/" + first.Ref().Namespace + "/configmaps"
		_, err = l.api.Do(ctx, sdk.Request{Method: http.MethodPost, Path: path, Body: body})
	}
	return err
}

func (l lock) release(ctx context.Context, node string) error {
	if l.reason(node) == "" {
		return nil
	}
	return patch(ctx, l.api, l.object.Ref(), sdk.Object{"data": sdk.Object{node: nil}})
}

// objection says which other node keeps this one from going down. A holder
// that is no longer registered does not.
func (l lock) objection(self sdk.NodeFacts, members sdk.Members, outage sdk.Outage) error {
	for _, m := range members {
		switch {
		case m.Name == self.Name:
		case l.reason(m.Name) != "" && !l.yields(m, outage):
			return fmt.Errorf(`node %s is down on purpose (%s): wait for it, or run "keelson uncordon" there`,
				m.Name, l.reason(m.Name))
		case !m.Ready && roles.Of(m.Role).InQuorum && roles.Of(self.Role).InQuorum:
			return fmt.Errorf("node %s is not Ready, and the cluster's quorum needs one of the two: bring it back first",
				m.Name)
		}
	}
	return nil
}

func patch(ctx context.Context, api sdk.Kube, ref sdk.Ref, changes sdk.Object) error {
	return (&sdk.Host{Kube: api}).MergePatch(ctx, ref, changes)
}
