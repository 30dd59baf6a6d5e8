package ready

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// node returns a Node, or nil if it is not registered.
func (j *Judge) node(ctx context.Context, name string) (sdk.Object, error) {
	if node, read := j.nodes[name]; read {
		return node, nil
	}
	node, err := j.hub.Get(ctx, sdk.NodeRef(name))
	if err = sdk.IgnoreNotFound(err); err == nil {
		j.nodes[name] = node
	}
	return node, err
}

func (j *Judge) self(ctx context.Context) (sdk.NodeFacts, error) {
	if j.local.Node == nil {
		return sdk.NodeFacts{}, errors.New("cannot tell which node this is")
	}
	facts, err := j.local.Node(ctx)
	if err != nil {
		return facts, cannotTell("which node this is", err)
	}
	return facts, nil
}

// cannotTell flattens err, whose "not found" is not about the object in question.
func cannotTell(what string, err error) error {
	return fmt.Errorf("cannot tell %s: %s", what, err.Error())
}

func reportedInThisBoot(node sdk.Object, self sdk.NodeFacts) bool {
	return node != nil && node.String("status", "nodeInfo", "bootID") == self.BootID
}

// thisBoot is ready for any object but this node's Node from an earlier boot.
func (j *Judge) thisBoot(ctx context.Context, object sdk.Object) (sdk.Status, error) {
	ref := object.Ref()
	if ref.APIVersion != "v1" || ref.Kind != "Node" {
		return sdk.Ready(), nil
	}
	self, err := j.self(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	if ref.Name == self.Name && !reportedInThisBoot(object, self) {
		return sdk.Waiting("the kubelet to report %s in this boot", ref), nil
	}
	return sdk.Ready(), nil
}

func (j *Judge) nodeObject(ctx context.Context, node sdk.Object) (sdk.Status, error) {
	if status, err := j.thisBoot(ctx, node); err != nil || !status.Ready {
		return status, err
	}
	return hasCondition(node, "Ready", "True"), nil
}

// runningIn returns the IDs of the containers that run here.
func (j *Judge) runningIn(ctx context.Context, namespace string) (map[string]bool, error) {
	if ids, read := j.running[namespace]; read {
		return ids, nil
	}
	if j.local.Containers == nil {
		return nil, errors.New("cannot tell which containers run")
	}
	containers, err := j.local.Containers.Running(ctx, namespace)
	if err != nil {
		return nil, cannotTell("which containers run", err)
	}
	ids := map[string]bool{}
	for _, container := range containers {
		ids[container.ID] = true
	}
	j.running[namespace] = ids
	return ids, nil
}
