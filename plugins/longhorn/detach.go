package longhorn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/retry"
)

// detachPeriod is how often Stop looks again. The host wakes a Check when something changes, but not a Stop.
const detachPeriod = 500 * time.Millisecond

// detach ends the pods that use a single node's volumes and waits until those are
// detached, so that they go down clean. Unless the node is cordoned it does
// nothing, since the pods would come straight back. A pod that stays with the
// node keeps its volumes until the shutdown stops it.
func detach(ctx context.Context, host *sdk.Host) error {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return fmt.Errorf("count the cluster's nodes: %w", err)
	} else if members.Size() > 1 {
		return nil
	}
	node, err := host.OwnNode(ctx)
	if !addonkit.Cordoned(node) {
		return sdk.IgnoreNotFound(err)
	}
	return awaitDetached(ctx, host, node.Ref().Name)
}

func awaitDetached(ctx context.Context, host *sdk.Host, self string) error {
	attached, err := deleteVolumeUsers(ctx, host, self)
	for err == nil && len(attached) > 0 {
		_ = retry.Sleep(ctx, detachPeriod) // the end of ctx is reported below
		before := attached
		if attached, err = deleteVolumeUsers(ctx, host, self); ctx.Err() != nil {
			return fmt.Errorf("volume %s is still attached: %w", kubeobject.Enumerate(before), ctx.Err())
		}
	}
	return err
}

// deleteVolumeUsers deletes the pods that use volumes here, and names those volumes. An
// eviction would wait for PodDisruptionBudgets that a single node can never meet.
func deleteVolumeUsers(ctx context.Context, host *sdk.Host, self string) (attached []string, _ error) {
	a, err := readAttachments(ctx, host, self)
	for _, pod := range a.pods {
		// A conflict means that its controller has replaced it already.
		refusal := host.Kube.Delete(ctx, pod.Ref(), sdk.DeleteOptions{UID: pod.String("metadata", "uid")})
		if !errors.Is(refusal, sdk.ErrConflict) {
			err = errors.Join(err, refusal)
		}
	}
	return a.leaving, err
}
