package disruption_test

import (
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAnUpgradeLeavesABrokenPodInPlace(t *testing.T) {
	budget := apierrors.NewTooManyRequests("it would violate the budget", 0)
	budget.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: "DisruptionBudget", Message: "it needs 1 pod"}}
	ready := sdk.Object{"status": sdk.Object{"conditions": []sdk.Object{{"type": "Ready", "status": "True"}}}}
	deleted := sdk.Object{"metadata": sdk.Object{
		"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": []string{"a/b"},
	}}
	running := sdk.Object{"status": sdk.Object{
		"containerStatuses": []sdk.Object{{"state": sdk.Object{"running": sdk.Object{}}}},
	}}
	for title, c := range map[string]struct {
		action  sdk.Action
		fields  []sdk.Object
		refusal error
		passes  bool
	}{
		"it crashes under a budget": {sdk.Upgrade, nil, budget, true},
		"it serves under a budget":  {sdk.Upgrade, []sdk.Object{ready}, budget, false},
		"a webhook would move it":   {sdk.Upgrade, nil, sdk.ErrPermanent, false},
		"a finalizer holds it":      {sdk.Upgrade, []sdk.Object{deleted}, nil, true},
		"it is still shutting down": {sdk.Upgrade, []sdk.Object{deleted, running}, nil, false},
		"a reboot fixes nothing":    {sdk.Reboot, nil, budget, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			device, pod := memhost.New(t.TempDir()), podOn("node-1", "app")
			for _, fields := range c.fields {
				pod.Merge(fields)
			}
			node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "node-1"}}
			device.Kube.Put(node, pod, disruption.EmptyLock())
			device.Facts.SetMembers(sdk.Member{Name: "node-1", Ready: true}, sdk.Member{Name: "peer", Ready: true})
			device.Fail("Kube.Evict", c.refusal)
			err := (&disruption.Manager{Options: allowAll(t, device)}).Drain(t.Context(), sdk.Outage{Action: c.action})
			if (err == nil) != c.passes || device.Kube.Object(pod.Ref()) == nil {
				t.Errorf("%s: the drain gave %v, or the pod is gone", title, err)
			}
		})
	}
}

func TestOnlyASilenceWithoutABreakLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var silences disruption.Silences
		for i, step := range []struct {
			after         time.Duration
			silent, lasts bool
		}{
			{0, true, false}, {time.Hour, true, false}, {time.Minute, true, false}, {time.Minute, true, true},
			{time.Second, false, false}, {time.Second, true, false},
		} {
			if time.Sleep(step.after); silences.Lasts("guard", step.silent) != step.lasts {
				t.Errorf("step %d is not %+v", i, step)
			}
		}
	})
}
