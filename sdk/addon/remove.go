package addon

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// Uninstall is a whole [sdk.Component.Remove]: it deletes what [Data] finds, and then each of the groups, as
// [Delete] does. On a dry run it only reports whether the removal would be refused.
func Uninstall(
	ctx context.Context, host *sdk.Host, removal sdk.Removal, data []sdk.Query, groups ...[]sdk.Ref,
) (sdk.Status, error) {
	refs, err := Data(ctx, host, removal, data...)
	if err != nil || removal.DryRun {
		return sdk.Ready(), err
	}
	return Delete(ctx, host, append([][]sdk.Ref{refs}, groups...)...)
}

// Data lists the objects that a removal would destroy, in the order of the
// queries. If there are any, it refuses a removal that may not delete data.
func Data(ctx context.Context, host *sdk.Host, removal sdk.Removal, queries ...sdk.Query) ([]sdk.Ref, error) {
	refs, err := Refs(ctx, host, queries...)
	if err != nil {
		return nil, fmt.Errorf("check whether the removal would destroy data: %w", err)
	}
	if len(refs) > 0 && !removal.DeleteData {
		return nil, fmt.Errorf("it would destroy %s; delete what is not needed first, or add --delete-data",
			kubeobject.Enumerate(refs))
	}
	return refs, nil
}

// Refs names the objects that the queries select.
func Refs(ctx context.Context, host *sdk.Host, queries ...sdk.Query) ([]sdk.Ref, error) {
	var refs []sdk.Ref
	for _, query := range queries {
		objects, err := host.Kube.List(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			refs = append(refs, object.Ref())
		}
	}
	return refs, nil
}

// Delete deletes groups of objects, each once the one before is gone. Call it
// until it is ready.
func Delete(ctx context.Context, host *sdk.Host, groups ...[]sdk.Ref) (sdk.Status, error) {
	for _, group := range groups {
		var waits []sdk.Status
		for _, ref := range group {
			status, err := deleteOne(ctx, host, ref)
			if err != nil {
				return sdk.Status{}, fmt.Errorf("delete %s: %w", ref, err)
			}
			waits = append(waits, status)
		}
		if status := sdk.All(waits...); !status.Ready {
			return status, nil
		}
	}
	return sdk.Ready(), nil
}

func deleteOne(ctx context.Context, host *sdk.Host, ref sdk.Ref) (sdk.Status, error) {
	object, err := Lookup(ctx, host, ref)
	if object != nil && object.Get("metadata", "deletionTimestamp") == nil {
		if err = host.Kube.Delete(ctx, ref, sdk.DeleteOptions{}); err == nil {
			object, err = Lookup(ctx, host, ref)
		}
	}
	if err != nil || object == nil {
		return sdk.Ready(), err
	}
	if finalizers := object.Strings("metadata", "finalizers"); len(finalizers) > 0 {
		return sdk.Waiting("%s to be deleted (blocked by the finalizers %s)", ref, strings.Join(finalizers, ", ")), nil
	}
	return sdk.Waiting("%s to be deleted", ref), nil
}
