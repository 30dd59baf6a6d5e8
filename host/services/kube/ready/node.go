package ready

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// node returns a Node, or nil if it is not registered.
func (c *Checker) node(ctx context.Context, name string) (sdk.Object, error) {
	if node, read := c.nodes[name]; read {
		return node, nil
	}
	node, err := c.hub.Get(ctx, sdk.NodeRef(name))
	if err = sdk.IgnoreNotFound(err); err == nil {
		c.nodes[name] = node
	}
	return node, err
}

func (c *Checker) self(ctx context.Context) (sdk.NodeFacts, error) {
	if c.local.Node == nil {
		return sdk.NodeFacts{}, errors.New("the name of this node is unknown")
	}
	facts, err := c.local.Node(ctx)
	if err != nil {
		return facts, lookupFailed("which node this is", err)
	}
	return facts, nil
}

// lookupFailed does not wrap err, whose "not found" is not about the object being checked.
func lookupFailed(what string, err error) error {
	return fmt.Errorf("find out %s: %s", what, err.Error())
}

func reportedInThisBoot(node sdk.Object, self sdk.NodeFacts) bool {
	return node != nil && node.String("status", "nodeInfo", "bootID") == self.BootID
}

// thisBoot is ready for any object but this node's Node from an earlier boot.
func (c *Checker) thisBoot(ctx context.Context, object sdk.Object) (sdk.Status, error) {
	ref := object.Ref()
	if ref.APIVersion != "v1" || ref.Kind != "Node" {
		return sdk.Ready(), nil
	}
	self, err := c.self(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	if ref.Name == self.Name && !reportedInThisBoot(object, self) {
		return sdk.Waiting("the kubelet's first report on %s since it booted", ref), nil
	}
	return sdk.Ready(), nil
}

func (c *Checker) nodeObject(ctx context.Context, node sdk.Object) (sdk.Status, error) {
	if status, err := c.thisBoot(ctx, node); err != nil || !status.Ready {
		return status, err
	}
	return hasCondition(node, "Ready", "True"), nil
}

// runningIn returns the IDs of the containers that run here.
func (c *Checker) runningIn(ctx context.Context, namespace string) (map[string]bool, error) {
	if ids, read := c.running[namespace]; read {
		return ids, nil
	}
	if c.local.Containers == nil {
		return nil, errors.New("it is unknown which containers run on this node")
	}
	containers, err := c.local.Containers.Running(ctx, namespace)
	if err != nil {
		return nil, lookupFailed("which containers run", err)
	}
	ids := map[string]bool{}
	for _, container := range containers {
		ids[container.ID] = true
	}
	c.running[namespace] = ids
	return ids, nil
}
