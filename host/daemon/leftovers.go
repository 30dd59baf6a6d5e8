package daemon

import (
	"context"
	"fmt"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// removeLeftovers deletes the objects of a component that its plugin describes no
// more, such as a folder that was deleted or renamed. It answers with what was kept.
func (d *daemon) removeLeftovers(ctx context.Context, request control.Removal) (kept []string, _ error) {
	v, err := d.current(ctx)
	if err != nil {
		return nil, err
	}
	if !v.lacks(request.Name) || v.Config.Board.Node.Role != sdk.ControlPlane {
		return nil, fmt.Errorf("%s has left nothing behind that this node may remove", request.Name)
	}
	record, err := d.kube.Record(ctx, request.Name, sdk.ControlPlane)
	if err != nil {
		return nil, err
	}
	// A plugin that does not run may have its own way to uninstall, or reasons to refuse.
	if !v.describes(record.Manager) {
		return nil, fmt.Errorf("no enabled plugin has left objects of %s behind", request.Name)
	}
	if request.PlanOnly {
		return nil, nil
	}
	if status, err := d.cluster.Withdraw(ctx, request.Name); err != nil {
		return nil, err
	} else if !status.Ready {
		return nil, fmt.Errorf("%s is still in use, and nothing has changed: it takes %s", request.Name, status.Message)
	}
	return d.removeSet(ctx, kube.Set{Name: request.Name, Manager: record.Manager}, request.DeleteData)
}

// removeSet returns once the set is gone, with a sentence for each object that was kept.
func (d *daemon) removeSet(ctx context.Context, set kube.Set, deleteData bool) (kept []string, _ error) {
	err := untilDone(ctx, func() (sdk.Status, error) {
		status, err := d.kube.RemoveSet(ctx, set, deleteData)
		kept = status.Warnings
		return status, err
	})
	return kept, err
}
