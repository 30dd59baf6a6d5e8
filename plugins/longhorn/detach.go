package longhorn

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// detachPeriod paces a Stop, which the host does not wake by its reads.
const detachPeriod = 500 * time.Millisecond

// detach ends the pods that use a lone node's volumes and waits until those are
// detached, so that they go down clean. Unless the node is cordoned it does
// nothing, since the pods would come straight back.
func detach(ctx context.Context, host *sdk.Host) error {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	size, err := addon.ClusterSize(ctx, host)
	if err != nil || size > 1 {
		return err
	}
	node, err := addon.Lookup(ctx, host, sdk.NodeRef(self.Name))
	if !node.Bool("spec", "unschedulable") {
		return err
	}
	return awaitDetached(ctx, host, self.Name)
}

func awaitDetached(ctx context.Context, host *sdk.Host, self string) error {
	attached, err := release(ctx, host, self)
	for err == nil && len(attached) > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(detachPeriod):
		}
		before := attached
		if attached, err = release(ctx, host, self); ctx.Err() != nil {
			return fmt.Errorf("volume %s is still attached: %w", addon.Enumerate(before), ctx.Err())
		}
	}
	return err
}

// release deletes the pods that hold volumes here, and names those volumes. An
// eviction would wait for budgets that a lone node can never meet.
func release(ctx context.Context, host *sdk.Host, self string) (attached []string, _ error) {
	volumes, err := host.Kube.List(ctx, all("Volume"))
	if err != nil {
		return nil, err
	}
	for _, volume := range volumes {
		if volume.String("status", "currentNodeID") != self || volume.String("status", "state") == "detached" {
			continue
		}
		attached = append(attached, volumeName(volume))
		users := volume.Object("status", "kubernetesStatus")
		for _, user := range users.Objects("workloadsStatus") {
			pod, err := addon.Lookup(ctx, host, podRef(users.String("namespace"), user.String("podName")))
			if pod.String("spec", "nodeName") == self && !deleting(pod) {
				err = host.Kube.Delete(ctx, pod.Ref(), sdk.DeleteOptions{})
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return attached, nil
}
