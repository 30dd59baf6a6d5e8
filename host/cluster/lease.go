package cluster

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
	request := sdk.Request{Method: http.MethodPost, Path: "/apis/" + ref.APIVersion + "/namespaces/" + ref.Namespace + "/leases", Body: body}
	if read != nil {
		request.Method, request.Path = http.MethodPut, request.Path+"/"+ref.Name
	}
	_, err = c.api.Do(ctx, request)
	return err
}

// yield hands the Lease to a node that can repair more: an applier cannot
// repair a component that it defines differently from the record.
func (c *Coordinator) yield(ctx context.Context, r roll) error {
	var candidates []peer
	for _, p := range r.peers {
		lapsedAt, lapsed := c.lapsed.Load(p.name)
		if at, _ := lapsedAt.(time.Time); p.votes() && p.ready && p.wishes != nil && (!lapsed || time.Since(at) > distrust) {
			candidates = append(candidates, p)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	own, err := c.Wishes(ctx)
	if err != nil {
		return err
	}
	candidates = append([]peer{{name: r.self.Name, wishes: &own}}, candidates...)
	records, err := c.readRecords(ctx, candidates)
	if err != nil {
		return err
	}
	best, most := r.self.Name, -1
	for _, p := range candidates {
		if matches := countMatches(records, p.wishes, own.Abstains); matches > most {
			best, most = p.name, matches
		}
	}
	if best == r.self.Name {
		return nil
	}
	return c.handOver(ctx, r.self.Name, best)
}

// readRecords reads each once: this node may be writing one, and that must not
// count for another node alone.
func (c *Coordinator) readRecords(ctx context.Context, nodes []peer) (map[string]kube.Stamp, error) {
	records := map[string]kube.Stamp{}
	for _, p := range nodes {
		for name := range p.wishes.Components {
			if _, read := records[name]; read {
				continue
			}
			record, err := c.Kube.Record(ctx, name, sdk.ControlPlane)
			if err != nil {
				return nil, err
			}
			records[name] = record.Stamp
		}
	}
	return records, nil
}

// countMatches also counts the components that the applier has no use for.
func countMatches(records map[string]kube.Stamp, wishes *Wishes, unused []string) (matches int) {
	for name, wish := range wishes.Components {
		if record := records[name]; record == wish.Stamp || (record.Config == "" && slices.Contains(unused, name)) {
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
