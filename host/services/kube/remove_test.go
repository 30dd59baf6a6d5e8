package kube_test

import (
	"net/http"
	"strings"
	"testing"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// remove takes one step with a new client, so each step is also a resumption.
func (r *rig) remove(set kube.Set, deleteData bool) sdk.Status {
	r.Helper()
	client := r.connect(r.server.Kubeconfig)
	defer client.Close() // this is polled, and each client has an inotify instance
	status, err := client.RemoveSet(r.ctx(), set, deleteData)
	r.must(err)
	return status
}

// finalizeNamespace does the namespace controller's last step.
func (r *rig) finalizeNamespace() {
	r.Helper()
	_, err := r.admin.Do(r.ctx(), sdk.Request{
		Method: http.MethodPut, Path: r.expand("/api/v1/namespaces/$id-own/finalize"),
		Body: []byte(r.expand(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"$id-own"}}`)),
	})
	r.must(err)
}

func TestRemovalTakesResourcesBeforeTheirOperator(t *testing.T) {
	r := newRig(t)
	set := r.apply(widgetCRD, widget("a"), deployment, configMap("a", ""), ownNamespace)
	r.patch(widget("a"), "", `{metadata: {finalizers: [test.dev/cleanup]}}`)
	r.status(deployment, `{replicas: 1}`)
	r.wantWaiting(r.remove(set, true), "Widget $id/a to be deleted (blocked by finalizer test.dev/cleanup)")
	r.wantPresent(true, deployment)
	r.patch(widget("a"), "", `{metadata: {finalizers: null}}`)
	r.wantWaiting(r.remove(set, false), "Deployment $id/web", "foregroundDeletion")
	r.wantPresent(true, configMap("a", ""))
	r.patch(deployment, "", `{metadata: {finalizers: null}}`)
	r.eventually("the removal to reach the namespace", func() bool {
		return strings.Contains(r.remove(r.set(), false).Message, "Namespace")
	})
	r.finalizeNamespace()
	r.wantReady(r.remove(set, false))
	r.wantPresent(false, widgetCRD, configMap("a", ""),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: keelson-set-$id, namespace: kube-system}}`)
}

func TestRemovalKeepsDataUnlessTold(t *testing.T) {
	r := newRig(t)
	set := r.apply(widgetCRD, ownNamespace, claim)
	r.patch(claim, "", `{metadata: {finalizers: null}, spec: {volumeName: disk}}`)
	r.put(widget("users"), `{apiVersion: v1, kind: Secret, metadata: {name: users, namespace: $id-own}}`)
	r.wantReady(r.remove(set, false),
		"still contains Widget $id/users", "still contains Secret $id-own/users", "$id/data was kept")
	r.wantPresent(true, widgetCRD, ownNamespace, claim, widget("users"))

	r.eventually("the removal to reach the namespace", func() bool {
		return strings.Contains(r.remove(set, true).Message, "Namespace")
	})
	r.finalizeNamespace()
	r.wantReady(r.remove(set, true))
	r.wantPresent(false, widgetCRD, ownNamespace, claim)
}

func TestRemovalKeepsWhatAnotherComponentUses(t *testing.T) {
	r := newRig(t)
	set := r.apply(widgetCRD, ownNamespace, configMap("a", ""))
	other := r.set(strings.Replace(widget("b"), "namespace: $id", "namespace: $id-own", 1), configMap("a", ""))
	other.Name += "-other"
	r.must(r.client.ApplySet(r.ctx(), other))
	r.wantReady(r.remove(set, true), "Namespace $id-own was kept: component $id-other uses it")
	r.wantReady(r.check(other))
}

func TestPruningTakesResourcesBeforeTheirOperator(t *testing.T) {
	r := newRig(t)
	r.apply(widgetCRD, annotate(widget("a"), `keelson.dev/disposable: "true"`), deployment)
	r.patch(widget("a"), "", `{metadata: {finalizers: [test.dev/cleanup]}}`)
	apply := r.startApply(r.set())
	apply.waitsFor("Widget $id/a to be deleted")
	r.wantPresent(true, deployment)
	r.patch(widget("a"), "", `{metadata: {finalizers: null}}`)
	r.must(<-apply.done)
	r.wantPresent(false, deployment)
}

func TestARenamedComponentPrunesWhatItTookOver(t *testing.T) {
	r := newRig(t)
	r.apply(configMap("a", ""), configMap("b", ""), configMap("left", ""))
	renamed := r.set(configMap("a", ""), configMap("b", ""))
	renamed.Name, renamed.Gone = r.id+"-new", func(name string) bool { return name == r.id }
	r.must(r.client.ApplySet(r.ctx(), renamed))
	renamed.Objects = renamed.Objects[:1]
	r.must(r.client.ApplySet(r.ctx(), renamed))
	r.wantPresent(false, configMap("b", ""))
	r.wantReady(r.remove(renamed, false))
	r.wantPresent(false, configMap("a", ""))
	r.wantPresent(true, configMap("left", ""))
}
