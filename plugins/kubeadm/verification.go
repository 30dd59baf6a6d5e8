package kubeadm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
)

const (
	verificationName = "kubelet-verification"
	// signedWorkersKey holds the UIDs of the Nodes that have had a signed certificate.
	signedWorkersKey = "signed-workers"
	// restartsApart lets one API server come back before the next one goes.
	restartsApart = time.Minute
)

// verification excuses the kubelets from being verified while a worker runs a release whose certificate
// signs itself. Each change restarts the API server. Calls for one component never overlap.
type verification struct {
	apart time.Duration
	due   stopwatch
}

func (v *verification) component() sdk.Component {
	c := keelson.Planner(v.plan).Component(verificationName, sdk.KubernetesAPI)
	c.BestEffort = true
	return c
}

func (v *verification) plan(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	self, selfErr := host.Facts.Node(ctx)
	x, exposureErr := readState[exposure](ctx, host, exposureKey)
	known, knownErr := readState[[]string](ctx, host, signedWorkersKey)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err := errors.Join(selfErr, exposureErr, knownErr, trialErr, err); err != nil {
		return keelson.Step{}, err
	}
	signed, behind := sortWorkers(nodes, known, x.Unverified)
	if !slices.Equal(signed, known) {
		save := func() error { return writeState(ctx, host, signedWorkersKey, signed) }
		return keelson.Mend(save, "the workers that have a signed certificate are not on record"), nil
	}
	status := sdk.Ready()
	if len(behind) > 0 {
		status = status.WithWarning("the API server verifies no kubelet until these workers are upgraded or removed: %s",
			strings.Join(behind, ", "))
	}
	// A restart must not fail a trial.
	if unverified := len(behind) > 0; unverified == x.Unverified || (onTrial && x.Unverified) {
		v.due = stopwatch{}
		return settled(status), nil
	}
	ahead := slices.DeleteFunc(nodes, func(node sdk.Object) bool {
		return !holdsKeys(node) || node.Ref().Name >= self.Name
	})
	// The first waits a little too, for a Node that has just registered to get both its annotations.
	if left := v.apart/6 + time.Duration(len(ahead))*v.apart - v.due.show("change"); left > 0 {
		return settled(status.WithRecheck(left)), nil
	}
	x.Unverified = !x.Unverified
	save := func() error { return writeState(ctx, host, exposureKey, x) }
	return keelson.Mend(save, "the workers' certificates have changed"), nil
}

// sortWorkers returns the UIDs of those that have had a signed certificate, and the names of those that
// need the excuse. One that has had a certificate never does, or a stolen worker could ask for it.
func sortWorkers(nodes []sdk.Object, known []string, excused bool) (signed, behind []string) {
	for _, node := range nodes {
		uid, annotations := node.String("metadata", "uid"), node.Object("metadata", "annotations")
		switch state := annotations.String(servingAnnotation); {
		case holdsKeys(node):
		case state == servingHolds || slices.Contains(known, uid):
			signed = append(signed, uid)
		case excused || (state == "" && annotations[joinedWithAnnotation] != nil):
			behind = append(behind, node.Ref().Name)
		}
	}
	return signed, behind
}
