package disruption_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAllowStopEndsAPodThatAwaitsAMigration(t *testing.T) {
	const timeout, never = time.Minute, time.Duration(-1)
	denied := sdk.Permanent(errors.New(`admission webhook "machines" denied the request`))
	for title, c := range map[string]struct {
		refusal                      error
		owner                        string
		allow, alone, peerIsCordoned bool
		stoppedAfter                 time.Duration
	}{
		"alone":                {refusal: denied, owner: "Machine", allow: true, alone: true},
		"the peer is cordoned": {refusal: denied, owner: "Machine", allow: true, peerIsCordoned: true},
		"the peer is full":     {refusal: denied, owner: "Machine", allow: true, stoppedAfter: timeout},
		"not allowed":          {refusal: denied, owner: "Machine", peerIsCordoned: true, stoppedAfter: never},
		"a budget": {
			refusal: sdk.ErrConflict, owner: "Machine", allow: true, peerIsCordoned: true, stoppedAfter: never,
		},
		"another pod's helper": {refusal: denied, owner: "Pod", allow: true, peerIsCordoned: true, stoppedAfter: never},
	} {
		synctest.Test(t, func(t *testing.T) {
			device := memhost.New(t.TempDir())
			self, err := device.Facts.Node(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			spec := sdk.Object{"nodeName": self.Name}
			pod := sdk.Object{"apiVersion": "v1", "kind": "Pod", "spec": spec, "metadata": sdk.Object{
				"namespace": "vms", "name": "guest", "ownerReferences": []any{sdk.Object{"kind": c.owner, "controller": true}},
			}}
			device.Kube.Put(pod, disruption.EmptyLock(),
				sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name}},
				sdk.Object{
					"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "peer"},
					"spec": sdk.Object{"unschedulable": c.peerIsCordoned},
				})
			if !c.alone {
				device.Facts.SetMembers(sdk.Member{Name: self.Name, Ready: true}, sdk.Member{Name: "peer", Ready: true})
			}
			device.Fail("Kube.Evict", c.refusal)
			began, stoppedAfter := time.Now(), never
			device.Observe(func(_ context.Context, moment string) {
				if moment == "before Kube.Delete" {
					stoppedAfter = time.Since(began).Truncate(timeout)
				}
			})
			manager := &disruption.Manager{Options: disruption.Options{
				Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(),
				Clustered: func() bool { return true },
				Guards:    func(context.Context, sdk.Disruption) error { return nil },
			}}
			err = manager.Drain(t.Context(), sdk.Outage{Action: sdk.Drain, AllowStop: c.allow, Timeout: timeout})
			if stoppedAfter != c.stoppedAfter || (err != nil) != (c.stoppedAfter == never) {
				t.Errorf("%s: the pod was stopped after %s, want %s; the drain gave %v", title, stoppedAfter, c.stoppedAfter, err)
			}
		})
	}
}
