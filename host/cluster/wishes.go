package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/cluster/marks"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

const (
	// wishesAnnotation is on the Node, which a worker can write for itself and no other.
	wishesAnnotation    = "keelson.dev/wishes"
	overruledAnnotation = "keelson.dev/overruled"
)

// Wishes is what a node would have the cluster do.
type Wishes struct {
	// Components are the cluster-scoped ones that the node runs.
	Components map[string]Wish `json:"components"`
	// Abstains names those that the node has no use for, as without their hardware.
	Abstains []string `json:"abstains,omitempty"`
	// Hold keeps every record as it is.
	Hold Hold `json:"hold,omitempty"`
	// Marks are a worker's labels and taints.
	Marks marks.Marks `json:"marks,omitzero"`
}

// Wish is one component as a node defines it.
type Wish struct {
	kube.Stamp
	// Lacking means that the node does not hold all of the stamp's images yet.
	Lacking bool `json:"lacking,omitempty"`
	// Pulls means that the node may fetch any image.
	Pulls bool `json:"pulls,omitempty"`
}

// publish writes nothing on a node that has always been alone.
func (c *Coordinator) publish(ctx context.Context) error {
	r := c.current(ctx)
	if r.self.Name == "" {
		return nil
	}
	node, err := c.api.Get(ctx, sdk.NodeRef(r.self.Name))
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	annotations, changes := node.Object("metadata", "annotations"), sdk.Object{}
	if len(r.peers) == 0 && annotations.Get(wishesAnnotation) == nil {
		return nil
	}
	wishes, err := c.Wishes(ctx)
	if err != nil {
		return err
	}
	text, err := json.Marshal(wishes)
	if string(text) != annotations.String(wishesAnnotation) {
		changes[wishesAnnotation] = string(text)
	}
	if annotations.Get(overruledAnnotation) != nil && peerOf(node).ready {
		changes[overruledAnnotation] = nil
	}
	if err != nil || len(changes) == 0 {
		return err
	}
	return c.annotate(ctx, r.self.Name, changes)
}

func (c *Coordinator) annotate(ctx context.Context, node string, annotations sdk.Object) error {
	body, err := json.Marshal(sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
	if err == nil {
		_, err = c.api.Patch(ctx, sdk.NodeRef(node), sdk.Patch{Type: sdk.MergePatch, Body: body})
	}
	return err
}

// Overrule takes an absent node's say away until it is back.
func (c *Coordinator) Overrule(ctx context.Context, name string) error {
	r, err := c.call(ctx)
	if err != nil {
		return err
	}
	if r.self.Role != sdk.ControlPlane {
		return fmt.Errorf("this node is a %s: overrule from a control-plane node", r.self.Role)
	}
	var others []string
	for _, p := range r.peers {
		if others = append(others, p.name); p.name == name && p.ready {
			return fmt.Errorf("node %s is Ready, and only an absent node can be overruled: change its config instead", name)
		} else if p.name == name {
			return c.annotate(ctx, name, sdk.Object{overruledAnnotation: "true"})
		}
	}
	return fmt.Errorf("%q is none of the cluster's other nodes [%s]", name, strings.Join(others, ", "))
}

// Withdraw readies a component's removal, once this node's wishes lack it. It
// is ready when no other control-plane node wants it either.
func (c *Coordinator) Withdraw(ctx context.Context, component string) (sdk.Status, error) {
	if _, err := c.call(ctx); err != nil {
		return sdk.Status{}, err
	}
	if err := c.publish(ctx); err != nil {
		return sdk.Status{}, err
	}
	for _, p := range c.current(ctx).peers {
		if _, runs := p.wish(component); p.votes() && (runs || p.wishes == nil) {
			return sdk.Waiting(`"keelson remove %s" on %s too`, component, p.named()), nil
		}
	}
	return sdk.Ready(), nil
}
