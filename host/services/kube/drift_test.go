package kube_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestDriftWakesTheReaderAndIsRepaired(t *testing.T) {
	object := configMap("a", "k: v, other: v")
	for name, c := range map[string]struct {
		change func(*rig)
		want   string
	}{
		"deleted": {func(r *rig) { r.delete(object) }, "ConfigMap $id/a was deleted"},
		"changed": {
			func(r *rig) { r.patch(object, "", `{data: {k: x}}`) }, "ConfigMap $id/a had .data.k changed by admin",
		},
		"field removed": {func(r *rig) { r.patch(object, "", `{data: {k: null}}`) }, "had a field removed"},
		"label removed": {func(r *rig) { r.patch(object, "", `{metadata: {labels: null}}`) }, "had a field removed"},
		"secret": {
			func(r *rig) { r.patch(secret(""), "", `{stringData: {pin: x}}`) }, "had .data.pin changed by admin",
		},
		"inventory": {func(r *rig) {
			r.delete(`{apiVersion: v1, kind: ConfigMap, metadata: {name: keelson-set-$id, namespace: kube-system}}`)
		}, "has not been applied"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			set := r.apply(object, secret(`stringData: {pin: a}`))
			var status sdk.Status
			r.reader().after(func() { c.change(r) }, func(ctx context.Context) bool {
				status, _ = r.client.CheckSet(ctx, set)
				return status.Drifted
			})
			r.wantDrift(status, c.want)
			r.client = r.connect(r.server.Kubeconfig)
			r.must(r.client.ApplySet(r.ctx(), set))
			r.wantReady(r.check(set))
			r.wantText(r.live(object).String("data", "k")+r.live(secret("")).String("data", "pin"), "vYQ==")
		})
	}
}

func TestNewContentIsDriftButNoRevert(t *testing.T) {
	r := newRig(t)
	for i := range 6 {
		set := r.set(configMap("a", fmt.Sprint("k: v", i)), secret(fmt.Sprintf("stringData: {pin: v%d}", i)))
		r.wantDrift(r.check(set), "has not been applied")
		r.must(r.client.ApplySet(r.ctx(), set))
		r.wantReady(r.check(set))
	}
}

func TestOthersFieldsAreNoDrift(t *testing.T) {
	r := newRig(t)
	role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $id}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}}`
	set := r.apply(deployment, role)
	r.patch(deployment, "scale", `{spec: {replicas: 0}}`)
	r.status(deployment, `{observedGeneration: 2}`)
	r.patch(role, "", `{metadata: {labels: {more: x}}, rules: [{verbs: [get], apiGroups: [""], resources: [pods]}]}`)
	r.wantReady(r.check(set))
}

func TestAFieldThatKeepsChangingIsLeftAloneAfterThreeReverts(t *testing.T) {
	r := newRig(t)
	object := configMap("a", "k: ours")
	set := r.apply(object)
	for range 3 {
		r.patch(object, "", `{data: {k: theirs}}`)
		r.wantDrift(r.check(set))
		r.apply(object)
	}
	r.patch(object, "", `{data: {k: theirs}}`)
	status := r.check(set)
	r.wantReady(status, ".data.k changed by admin", "left alone")
	if status.RecheckIn == 0 {
		t.Error("the rest has no end")
	}
	r.apply(object)
	r.wantText(r.live(object).String("data", "k"), "theirs")
	r.wantReady(r.check(r.apply(configMap("a", "k: new"))))
}

func TestAJobThatExpiresIsNoDriftUnlessItFailed(t *testing.T) {
	r := newRig(t)
	set := r.apply(job("once:1"))
	r.wantWaiting(r.check(set), "Job $id/once to complete")
	r.status(job(""), jobComplete)
	r.wantReady(r.check(set))
	r.delete(job(""))
	r.client = r.connect(r.server.Kubeconfig)
	r.wantReady(r.check(r.apply(job("once:1"))))
	r.wantPresent(false, job(""))

	set = r.apply(job("once:2"))
	r.status(job(""), `{startTime: "2026-01-01T00:00:00Z",
  conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", reason: BackoffLimitExceeded}]}`)
	r.wantWaiting(r.check(set), "failed (BackoffLimitExceeded)")
	r.delete(job(""))
	r.wantDrift(r.check(set), "was deleted")

	set = r.apply(strings.Replace(job("once:3"), "Finished: 5", "Finished: 600", 1))
	r.wantWaiting(r.check(set), "to complete")
	r.delete(job(""))
	r.wantDrift(r.check(set), "was deleted")
}

func TestSettledSetsShareWatchesAndCostOneReadEach(t *testing.T) {
	r := newRig(t)
	client, seen := r.counted()
	all := r.manySets(client, 5, 10)
	rd := r.reader()
	checkAll := func(ctx context.Context) {
		for _, set := range all {
			status, err := client.CheckSet(ctx, set)
			r.must(err)
			r.wantReady(status)
		}
	}
	r.eventually("a check to cost one read per set", func() bool {
		before := seen.reads.Load()
		rd.read(checkAll)
		return seen.reads.Load()-before == int64(len(all)) && seen.watches.Load() == 2
	})
	requests := func() int64 { return seen.reads.Load() + seen.writes.Load() + seen.watches.Load() }
	before := requests()
	time.Sleep(300 * time.Millisecond)
	if idle := requests() - before; idle != 0 {
		t.Errorf("%d requests at idle", idle)
	}
	rd.set.Close()
	r.eventually("the watches to end", func() bool { return seen.openWatches.Load() == 0 })
}

func (r *rig) manySets(client *kube.Client, sets, objects int) (all []kube.Set) {
	for i := range sets {
		set := r.set(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: s%d, namespace: $id}}`, i))
		set.Name += fmt.Sprint("-", i)
		for j := range objects - 1 {
			set.Objects = append(set.Objects, r.object(configMap(fmt.Sprint("c", i, "-", j), "k: v")))
		}
		r.must(client.ApplySet(r.ctx(), set))
		all = append(all, set)
	}
	return all
}
