package kubeadm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	verificationName = "kubelet-verification"
	// verificationLock keeps this restart apart from the purge and the memory reserve, on every control plane.
	verificationLock = plan.Lock(verificationName)
	// signedWorkersKey contains the UIDs of the Nodes that have had a signed certificate.
	signedWorkersKey = "signed-workers"
	// restartsApart lets one API server come back before the next one goes.
	restartsApart = time.Minute
)

// verification excuses the kubelets from being verified while a worker runs a release whose certificate
// signs itself. Each change restarts the API server. Calls for one component never overlap.
type verification struct {
	apart time.Duration
	due   plan.Stopwatch
}

func (d *driver) verificationComponent() sdk.Component {
	planner := plan.Planner((&verification{apart: restartsApart}).plan)
	if !d.mayExcuseWorkers() {
		// The board may have taken the decision over while this node had the lock.
		planner = func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
			return verificationLock.Release(ctx, host, plan.Done())
		}
	}
	return planner.BestEffort(verificationName, sdk.KubernetesAPI)
}

func (v *verification) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	self, selfErr := host.Facts.Node(ctx)
	x, exposureErr := store.LoadState[exposure](ctx, host, exposureKey)
	known, knownErr := store.LoadState[[]string](ctx, host, signedWorkersKey)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err := errors.Join(selfErr, exposureErr, knownErr, trialErr, err); err != nil {
		return plan.Step{}, err
	}
	signed, behind := sortWorkers(nodes, known, x.Unverified)
	if !slices.Equal(signed, known) {
		save := func() error { return store.SaveState(ctx, host, signedWorkersKey, signed) }
		return plan.Fix(save, "the workers that have a signed certificate are not saved yet"), nil
	}
	status := sdk.Ready()
	if len(behind) > 0 {
		status = status.WithWarning("the API server verifies no kubelet until these workers are upgraded or removed: %s",
			strings.Join(behind, ", "))
	}
	// A restart must not fail a trial.
	if unverified := len(behind) > 0; unverified == x.Unverified || (onTrial && x.Unverified) {
		return v.planRelease(ctx, host, status)
	}
	var controlPlanes []string
	for _, node := range nodes {
		// The claim of one that is down would block the others until it came back.
		down := node.Condition("Ready").String("status") == "Unknown"
		if isControlPlane(node) && !down {
			controlPlanes = append(controlPlanes, node.Ref().Name)
		}
	}
	// Each waits by the rank of its name, since a node on trial takes no lock.
	// The first waits a little too, for a Node that has just registered to get both its annotations.
	slices.Sort(controlPlanes)
	rank, _ := slices.BinarySearch(controlPlanes, self.Name)
	if left := v.apart/6 + time.Duration(rank)*v.apart - v.due.Observe("change"); left > 0 {
		return plan.Report(status.WithRecheck(left)), nil
	}
	x.Unverified = !x.Unverified
	save := func() error { return store.SaveState(ctx, host, exposureKey, x) }
	change := plan.Fix(save, "the workers' certificates have changed")
	if onTrial {
		return change, nil // the release that the node may fall back to would never give up the lock
	}
	next, err := verificationLock.Acquire(ctx, host, controlPlanes, change)
	next.Status.Warnings = append(next.Status.Warnings, status.Warnings...)
	return next, err
}

// planRelease keeps the lock until the API server has had the time to restart, and is ready again.
func (v *verification) planRelease(ctx context.Context, host *sdk.Host, status sdk.Status) (plan.Step, error) {
	if claimed, err := verificationLock.Claimed(ctx, host); !claimed {
		v.due = plan.Stopwatch{}
		return plan.Report(status), err
	}
	if left := v.apart - v.due.Observe("restart"); left > 0 || engine.AskAPI(ctx, host, "/readyz") != nil {
		return plan.Report(status.WithRecheck(max(left, time.Second))), nil
	}
	return verificationLock.Release(ctx, host, plan.Report(status))
}

// sortWorkers returns the UIDs of those that have had a signed certificate, and the names of those that
// need the excuse. One that has had a certificate never does, or a stolen worker could ask for it.
func sortWorkers(nodes []sdk.Object, known []string, excused bool) (signed, behind []string) {
	for _, node := range nodes {
		uid, annotations := node.String("metadata", "uid"), node.Object("metadata", "annotations")
		switch state := annotations.String(servingAnnotation); {
		case isControlPlane(node):
		case state == servingSigned || slices.Contains(known, uid):
			signed = append(signed, uid)
		case excused || (state == "" && annotations[joinedWithAnnotation] != nil):
			behind = append(behind, node.Ref().Name)
		}
	}
	return signed, behind
}
