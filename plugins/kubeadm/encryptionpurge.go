package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/sdk"
)

// purgeLock keeps the quorum, since a member answers nothing while it defragments.
const purgeLock = plan.Lock("etcd-purge")

// planPurge leads up to the step that purges this member's database.
func planPurge(ctx context.Context, host *sdk.Host, q membership.Quorum, purge plan.Step) (plan.Step, error) {
	upgrade, err := upgradeUnderWay(ctx, host)
	if err != nil {
		return plan.Step{}, err
	} else if upgrade != "" {
		status := sdk.Ready().WithRecheck(time.Minute).WithWarning("Secrets are not all encrypted until %s is over", upgrade)
		return purgeLock.Release(ctx, host, plan.Report(status))
	}
	var members []string
	for _, member := range q.List {
		members = append(members, member.String())
	}
	return purgeLock.Acquire(ctx, host, members, purge)
}

// planAfterPurge looks out for a control plane that has joined with an older release.
func planAfterPurge(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return plan.Step{}, err
	}
	status := sdk.Ready()
	for _, node := range nodes {
		if isControlPlane(node) && node.String("metadata", "annotations", secretsAnnotation) == "" {
			status = status.WithWarning("node %s does not say that it can read encrypted Secrets: "+
				"unless it is just joining, its API server fails on them, so upgrade it or remove it", node.Ref().Name)
		}
	}
	return purgeLock.Release(ctx, host, plan.Report(status))
}

// upgradeUnderWay names an upgrade of Kubernetes that a stall could fail, or returns "".
// One that is due may begin at any moment.
func upgradeUnderWay(ctx context.Context, host *sdk.Host) (string, error) {
	image, imageErr := readRendered(ctx, host)
	stored, storedErr := readPodState(ctx, host)
	peers, err := skew.OtherControlPlanes(ctx, host)
	if err := errors.Join(imageErr, storedErr, err); err != nil {
		return "", err
	}
	r := stored.following(image.pods())
	running := r.Pods[apiServer].Version
	if len(r.Upgrade.Pods) > 0 || (running.Compare(image.Version) < 0 && r.Upgrade.Failure == "") {
		return "this node's upgrade of Kubernetes", nil
	}
	for _, peer := range peers {
		if !peer.Ready || peer.Version.Compare(running) != 0 {
			return fmt.Sprintf("the upgrade or restart of the control planes (%s)", peer), nil
		}
	}
	return "", nil
}
