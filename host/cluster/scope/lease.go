package scope

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// distrust is how long the Lease is not handed to a node that let it lapse: its
// Node may be Ready while its host is stopped.
const distrust = 10 * time.Minute

func leaseRef() sdk.Ref {
	return sdk.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: "kube-system", Name: "keelson-applier"}
}

// writeLease fails with [sdk.ErrConflict] if the Lease has changed since it was read.
func (c *Coordinator) writeLease(ctx context.Context, read sdk.Object, holder string) error {
	ref := leaseRef()
	body, err := json.Marshal(sdk.Object{
		"apiVersion": ref.APIVersion, "kind": ref.Kind,
		"metadata": sdk.Object{"name": ref.Name, "resourceVersion": read.String("metadata", "resourceVersion")},
		"spec": sdk.Object{
			"holderIdentity": holder, "renewTime": metav1.NowMicro(),
			"leaseDurationSeconds": max(1, int(c.LeaseDuration.Seconds())),
		},
	})
	if err != nil {
		return err
	}
	leases := "/apis/" + ref.APIVersion + "/namespaces/" + ref.Namespace + "/leases"
	call := sdk.Request{Method: http.MethodPost, Path: leases, Body: body}
	if read != nil {
		call.Method, call.Path = http.MethodPut, leases+"/"+ref.Name
	}
	_, err = c.api.Do(ctx, call)
	return err
}

// yield hands the Lease to a node that can repair more: an applier cannot
// repair a component that it defines differently from the inventory.
func (c *Coordinator) yield(ctx context.Context, m membership) error {
	var candidates []peer
	for _, p := range m.peers {
		lapsedAt, lapsed := c.lapsed.Load(p.name)
		at, _ := lapsedAt.(time.Time)
		if p.votes() && p.ready && p.requests != nil && (!lapsed || time.Since(at) > distrust) {
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	own, err := c.ownRequests(ctx)
	if err != nil {
		return err
	}
	candidates = append([]peer{{name: m.self.Name, requests: &own}}, candidates...)
	inventories, err := c.readInventories(ctx, candidates)
	if err != nil {
		return err
	}
	best, most := m.self.Name, -1
	for _, p := range candidates {
		if matches := countMatches(inventories, p.requests, own.Abstains); matches > most {
			best, most = p.name, matches
		}
	}
	if best == m.self.Name {
		return nil
	}
	return c.handOver(ctx, m.self.Name, best)
}

// readInventories reads each once: this node may be writing one, and that must not
// count for another node alone.
func (c *Coordinator) readInventories(ctx context.Context, nodes []peer) (map[string]kube.Stamp, error) {
	inventories := map[string]kube.Stamp{}
	for _, p := range nodes {
		for name := range p.requests.Components {
			if _, read := inventories[name]; read {
				continue
			}
			inventory, err := c.Kube.Summary(ctx, name, sdk.ControlPlane)
			if err != nil {
				return nil, err
			}
			inventories[name] = inventory.Stamp
		}
	}
	return inventories, nil
}

// countMatches also counts the components that the applier has no use for.
func countMatches(inventories map[string]kube.Stamp, of *requests, unused []string) (matches int) {
	for name, wanted := range of.Components {
		inventory := inventories[name]
		if inventory == wanted.Stamp || (inventory.Config == "" && slices.Contains(unused, name)) {
			matches++
		}
	}
	return matches
}

func (c *Coordinator) handOver(ctx context.Context, from, to string) error {
	c.election.mu.Lock()
	defer c.election.mu.Unlock()
	lease, err := c.api.Get(ctx, leaseRef())
	if err != nil || lease.String("spec", "holderIdentity") != from {
		return errors.Join(err, ctx.Err())
	}
	c.Log.Info("handing the cluster's components to a node whose settings they have", "node", to)
	c.endTerm()
	return c.writeLease(context.WithoutCancel(ctx), lease, to) // ctx ended with the term
}
