package tiebreaker

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// workloadPods returns the pods that should not be here. Those that nothing would
// make again, or that would only be put back, are left for a person to move.
func workloadPods(ctx context.Context, host *sdk.Host) (movable []sdk.Object, stuck []sdk.Ref, _ error) {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, nil, err
	}
	pods, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName=" + self.Name})
	for _, pod := range pods {
		switch controller, evictable := kubeobject.Evictable(pod); {
		case !evictable, addonkit.Deleting(pod):
		case controller == "", toleratesAll(pod):
			stuck = append(stuck, pod.Ref())
		default:
			movable = append(movable, pod)
		}
	}
	return movable, stuck, err
}

func toleratesAll(pod sdk.Object) bool {
	return slices.ContainsFunc(pod.Objects("spec", "tolerations"), func(t sdk.Object) bool {
		return t.String("key") == "" && (t.String("effect") == "" || t.String("effect") == "NoSchedule")
	})
}

func drain(ctx context.Context, host *sdk.Host) error {
	movable, _, err := workloadPods(ctx, host)
	for _, pod := range movable {
		err = errors.Join(err, sdk.IgnoreNotFound(host.Kube.Evict(ctx, pod.Ref().Namespace, pod.Ref().Name)))
	}
	return err
}

func checkDrained(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	movable, stuck, err := workloadPods(ctx, host)
	switch {
	case len(movable) > 0:
		return sdk.Drifted("%s has not been evicted from the witness", movable[0].Ref()), nil
	case len(stuck) > 0:
		return sdk.Ready().WithWarning("%s stays on the witness, "+
			"because it has no controller or tolerates every taint; move it yourself", kubeobject.Enumerate(stuck)), nil
	}
	return sdk.Ready(), err
}
