package kube_test

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func statefulSet(whenDeleted string) string {
	return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: $id},
  spec: {selector: {matchLabels: {app: web}}, template: ` + template + `,
    persistentVolumeClaimRetentionPolicy: {whenDeleted: ` + whenDeleted + `}, volumeClaimTemplates: [
      {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
}

func annotate(manifest, annotation string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

// adopt has someone else make each object, owned by the one before.
func (r *rig) adopt(owner string, dependents ...string) {
	r.Helper()
	for _, dependent := range dependents {
		ref, object := r.ref(owner), r.object(dependent)
		object.Set([]sdk.Object{{
			"apiVersion": ref.APIVersion, "kind": ref.Kind, "name": ref.Name, "controller": true,
			"uid": r.live(owner).String("metadata", "uid"),
		}}, "metadata", "ownerReferences")
		r.must(r.admin.Apply(r.ctx(), object))
		owner = dependent
	}
}

func (r *rig) kept() (text string) {
	r.Helper()
	all, err := r.client.Remains(r.ctx(), nil)
	r.must(err)
	for _, remains := range all {
		for _, kept := range remains.Kept {
			if remains.Set == r.id {
				text += kept.Object.String() + ": " + kept.Reason + "\n"
			}
		}
	}
	return text
}

func (r *rig) deleteKept() (status sdk.Status) {
	r.Helper()
	r.eventually("what was kept to go", func() bool {
		var err error
		status, err = r.client.DeleteKept(r.ctx(), r.set())
		r.must(err)
		return status.Ready
	})
	return status
}

// situation is an object of a set, and what the cluster then does to it.
type situation struct {
	object string
	then   func(r *rig, object string)
	// kept is the reason for it to stay, if any.
	kept string
}

func situations() map[string]situation {
	owning := func(chain ...string) func(*rig, string) {
		return func(r *rig, object string) { r.adopt(object, chain...) }
	}
	patched := func(patch string) func(*rig, string) {
		return func(r *rig, object string) { r.patch(object, "", patch) }
	}
	const (
		ownsClaim = "it owns PersistentVolumeClaim $id/data"
		keep      = "helm.sh/resource-policy: keep"
		once      = sdk.CreateOnly + `: "true"`
		harmless  = `keelson.dev/disposable: "true"`
		written   = "someone else has written to it"
		token     = `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: token, namespace: $id, annotations: {kubernetes.io/service-account.name: a}}}`
	)
	seeded := annotate(configMap("a", "k: v"), once)
	db, status := widget("db"), patched(`{status: {phase: Running}}`)
	return map[string]situation{
		"a resource owns a claim":       {db, owning(claim), ownsClaim},
		"through a StatefulSet":         {db, owning(statefulSet("Delete"), claim), ownsClaim},
		"as a machine owns its disk":    {db, owning(widget("data-volume"), claim), ownsClaim},
		"a built-in object owns one":    {configMap("a", ""), owning(claim), ownsClaim},
		"a resource owns a Secret":      {db, owning(secret("")), "it owns Secret $id/key"},
		"its operator has a finalizer":  {db, patched(`{metadata: {finalizers: [test.dev/drop]}}`), "test.dev/drop"},
		"its operator wrote its status": {db, status, "admin has written to it"},
		"a claim names no owner":        {db, func(r *rig, _ string) { r.put(claim) }, "$id/data names no owner"},
		"claims go with a StatefulSet":  {statefulSet("Delete"), nil, "its claims would be deleted with it"},
		"a chart keeps it":              {annotate(configMap("a", "k: v"), keep), nil, keep},
		"a Secret has another's key":    {secret("stringData: {a: b}"), patched(`{stringData: {c: d}}`), written},
		"our key has another's value":   {seeded, patched(`{data: {k: w}}`), written},
		"disposable, but for a claim":   {annotate(db, harmless), owning(claim), ownsClaim},

		"nobody has touched a resource": {db, nil, ""},
		"a resource is disposable":      {annotate(db, harmless), status, ""},
		"claims outlast a StatefulSet":  {statefulSet("Retain"), func(r *rig, _ string) { r.put(claim) }, ""},
		"a volume is ephemeral":         {deployment, owning(pod("a", "$id"), claim), ""},
		"a ConfigMap is all ours":       {seeded, patched(`{metadata: {labels: {a: b}}}`), ""},
		"a token is to be revoked":      {token, patched(`{stringData: {token: t}}`), ""},
	}
}

func TestOnlyDeleteDataTakesWhatContainsOrOwnsData(t *testing.T) {
	for title, s := range situations() {
		for _, how := range []string{"pruned", "removed"} {
			t.Run(title+"/"+how, func(t *testing.T) {
				r := newRig(t)
				r.put(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $id}}`)
				if strings.Contains(s.object, "Widget") {
					operator := r.set(widgetCRD, widget("first")) // which waits until the kind is served
					operator.Name += "-operator"
					r.must(r.client.ApplySet(r.ctx(), operator))
				}
				set := r.apply(s.object)
				if s.then != nil {
					s.then(r, s.object)
				}
				if how == "pruned" {
					changes, err := r.client.DiffSet(r.ctx(), r.set())
					if r.must(err); (len(changes) == 0) != (s.kept != "") {
						t.Errorf("the difference is %v", changes)
					}
					r.apply()
				} else {
					r.eventually("the removal's end", func() bool { return r.remove(set, false).Ready })
				}
				if r.wantPresent(s.kept != "", s.object); s.kept == "" {
					return
				}
				r.wantText(r.kept(), r.ref(s.object).String()+": ", s.kept)
				r.patch(s.object, "", `{metadata: {finalizers: null}}`)
				r.wantReady(r.deleteKept())
				r.wantPresent(false, s.object)
			})
		}
	}
}

func TestARouteIsPrunedThoughItsControllerWroteToIt(t *testing.T) {
	r := newRig(t)
	gateway := strings.NewReplacer("$id.test", "$id.networking.k8s.io").Replace
	crd, route := annotate(gateway(widgetCRD), "api-approved.kubernetes.io: unapproved"), gateway(widget("a"))
	r.apply(crd, route)
	r.patch(route, "", `{status: {accepted: true}}`)
	r.apply(crd)
	r.wantPresent(false, route)
}

func TestWhatWasKeptIsListedWhileItIsLeftOver(t *testing.T) {
	r := newRig(t)
	kept := func(name string) string { return annotate(configMap(name, ""), "helm.sh/resource-policy: keep") }
	r.apply(kept("back"), kept("deleted"), kept("moved"), kept("released"))
	set := r.apply()
	r.wantReady(r.check(set), "$id/back", "$id/deleted", "$id/moved", "$id/released", `"keelson prune $id"`)

	r.delete(kept("deleted"))
	r.patch(kept("released"), "", `{metadata: {labels: {keelson.dev/managed: null}}}`)
	heir := r.set(kept("moved"))
	heir.Name += "-heir"
	r.must(r.client.ApplySet(r.ctx(), heir))
	r.wantReady(r.check(r.apply(kept("back"))))
	r.wantReady(r.deleteKept(), "component $id-heir uses it")
	r.wantPresent(true, kept("back"), kept("moved"), kept("released"))
}

func TestDeletingWhatWasKeptKeepsTheNamespaceOfWhatWasNot(t *testing.T) {
	r := newRig(t)
	inside := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $id-own}}`
	r.apply(ownNamespace, inside)
	set := r.apply(inside)
	r.wantReady(r.deleteKept(), "Namespace $id-own was kept: component $id uses it")
	r.wantPresent(true, ownNamespace, inside)
	r.wantReady(r.check(set), "Namespace $id-own")
}

func TestARemovalThatKeptDataLeavesNoStamp(t *testing.T) {
	r := newRig(t)
	set := r.set(statefulSet("Delete"))
	set.Stamp = kube.Stamp{Config: "one"}
	r.must(r.client.ApplySet(r.ctx(), set))
	r.wantReady(r.remove(set, false), "StatefulSet $id/db was kept")
	record, err := r.client.Summary(r.ctx(), r.id, sdk.ControlPlane)
	if r.must(err); record.Config != "" || slices.Contains(record.Checked(), r.ref(statefulSet("Delete"))) {
		t.Errorf("to other nodes it is still installed: %+v", record)
	}
	r.wantReady(r.deleteKept())
	r.wantPresent(false, `{apiVersion: v1, kind: ConfigMap, metadata: {name: keelson-set-$id, namespace: kube-system}}`)
}

func TestWhatOwnsAClaimIsNotRecreated(t *testing.T) {
	r := newRig(t)
	r.apply(job("once:1"))
	r.adopt(job("once:1"), claim)
	r.wantError(r.client.ApplySet(r.ctx(), r.set(job("once:2"))), sdk.ErrPermanent, "it owns PersistentVolumeClaim")
	r.wantPresent(true, job("once:1"))
}
