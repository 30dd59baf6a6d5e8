package sdk

import (
	"context"
	"encoding/json"
	"fmt"
)

// OwnNode reads this node's Node object.
func (h *Host) OwnNode(ctx context.Context) (Object, error) {
	self, err := h.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	return h.Kube.Get(ctx, NodeRef(self.Name))
}

// MergePatch changes the given fields of an object, as [Object.Merge] does.
func (h *Host) MergePatch(ctx context.Context, ref Ref, change Object) error {
	body, err := json.Marshal(change)
	if err != nil {
		return fmt.Errorf("encode the change to %s: %w", ref, err)
	}
	_, err = h.Kube.Patch(ctx, ref, Patch{Type: MergePatch, Body: body})
	return err
}
