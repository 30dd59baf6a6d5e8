package kube_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestASetAppliesInAnyOrderAndASecondBootWritesNothing(t *testing.T) {
	r := newRig(t)
	inDefault := `{apiVersion: v1, kind: ConfigMap, metadata: {name: $id, creationTimestamp: null}}`
	set := r.set(widget("a"), widgetCRD, inDefault, inDefault, deployment, secret(`stringData: {a: b}`),
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: $id-own}}`, ownNamespace,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $id, namespace: stray}}`)
	r.wantDrift(r.check(set))
	r.must(r.client.ApplySet(r.ctx(), set))
	r.wantPresent(true, widget("a"), `{apiVersion: v1, kind: ConfigMap, metadata: {name: $id, namespace: default}}`)
	if set.Objects[0].Get("metadata", "labels") != nil {
		t.Error("the caller's object was changed")
	}

	var seen *traffic
	r.client, seen = r.counted()
	set.Objects[8].Set("", "metadata", "namespace")
	r.must(r.client.ApplySet(r.ctx(), set))
	r.wantWaiting(r.check(set), "Deployment $id/web")
	if writes := seen.writes.Load(); writes != 0 {
		t.Errorf("the second boot wrote %d times", writes)
	}
}

func TestABadSetChangesNothing(t *testing.T) {
	r := newRig(t)
	for text, bad := range map[string]string{
		"defined twice":        configMap("a", "k: other"),
		"has no metadata.name": `{apiVersion: v1, kind: ConfigMap}`,
		"may not contain '/'":  configMap("a/b", ""),
		"put it in quotes":     secret(`stringData: {pin: 1234}`),
	} {
		r.wantError(r.client.ApplySet(r.ctx(), r.set(configMap("a", "k: v"), bad)), sdk.ErrPermanent, text)
		r.wantPresent(false, configMap("a", ""))
	}
}

func TestAFailingObjectBlocksNoOtherAndStopsPruning(t *testing.T) {
	r := newRig(t)
	r.apply(configMap("old", ""))
	misspelt := `{apiVersion: v1, kind: ConfigMap, metadata: {name: bad, namespace: $id}, dtaa: {}}`
	err := r.client.ApplySet(r.ctx(), r.set(misspelt, widgetCRD, widget("a")))
	r.wantError(err, sdk.ErrPermanent, "ConfigMap $id/bad", "dtaa")
	r.wantPresent(true, configMap("old", ""), widget("a"))
	r.apply(widgetCRD, widget("a"))
	r.wantPresent(false, configMap("old", ""))
}

func TestPruningKeepsWhatContainsData(t *testing.T) {
	r := newRig(t)
	r.apply(widgetCRD, widget("a"), ownNamespace, claim, configMap("a", ""), configMap("replaced", ""))
	r.delete(configMap("replaced", ""))
	r.put(configMap("replaced", "by: user"))
	r.wantDrift(r.check(r.set()), "no longer part of the component")
	r.wantReady(r.check(r.apply()), "PersistentVolumeClaim $id/data")
	r.wantPresent(false, widget("a"), configMap("a", ""))
	r.wantPresent(true, widgetCRD, ownNamespace, claim, configMap("replaced", ""))
}

func TestANewAPIVersionIsTheSameObject(t *testing.T) {
	r := newRig(t)
	scaler := func(version string) string {
		return `{apiVersion: autoscaling/` + version + `, kind: HorizontalPodAutoscaler, metadata: {name: a, namespace: $id},
  spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	}
	r.apply(scaler("v1"))
	uid := r.live(scaler("v1")).String("metadata", "uid")
	r.wantReady(r.check(r.apply(scaler("v2"))))
	r.wantText(r.live(scaler("v2")).String("metadata", "uid"), uid)
}

func TestAnObjectMovesBetweenComponents(t *testing.T) {
	for _, manager := range []string{"keelson-test", "keelson-other"} {
		r := newRig(t)
		r.apply(configMap("a", "old: x"))
		uid := r.live(configMap("a", "")).String("metadata", "uid")
		heir := kube.Set{Name: r.id + "-heir", Manager: manager, Objects: r.set(configMap("a", "new: x")).Objects}
		r.must(r.client.ApplySet(r.ctx(), heir))
		r.wantDrift(r.check(r.set(configMap("a", "old: x"))), "component $id-heir")
		r.apply()
		if live := r.live(configMap("a", "")); live.String("metadata", "uid") != uid || len(live.Object("data")) != 1 {
			t.Errorf("with %s it became %v", manager, live)
		}
		r.wantReady(r.check(heir))
	}
}

func TestTwoComponentsShareAnObjectUntilBothDropIt(t *testing.T) {
	r := newRig(t)
	first := r.apply(configMap("a", "k: v"))
	second := kube.Set{Name: r.id + "-2", Manager: "keelson-other", Objects: first.Objects}
	r.must(r.client.ApplySet(r.ctx(), second))
	r.wantReady(r.check(first))
	second.Objects = nil
	r.must(r.client.ApplySet(r.ctx(), second))
	r.wantReady(r.check(first))
	r.apply()
	r.wantPresent(false, configMap("a", ""))
}

func TestAKillAtAnyWriteLeaksNothing(t *testing.T) {
	r := newRig(t)
	for allowed, finished := int64(0), false; !finished; allowed++ {
		r.apply(configMap("old", ""))
		var writes atomic.Int64
		dying := r.connect(r.server.Proxy(t, func(w http.ResponseWriter, request *http.Request, api http.Handler) {
			if request.Method != http.MethodGet && writes.Add(1) > allowed {
				http.Error(w, "dead", http.StatusBadGateway)
				return
			}
			api.ServeHTTP(w, request)
		}))
		finished = dying.ApplySet(r.ctx(), r.set(configMap("a", ""), configMap("b", ""))) == nil
		r.apply()
		r.wantPresent(false, configMap("old", ""), configMap("a", ""), configMap("b", ""))
	}
}

func TestCreateOnly(t *testing.T) {
	r := newRig(t)
	seed := func(value string) string {
		return `{apiVersion: v1, kind: ConfigMap, data: {k: ` + value + `},
  metadata: {name: a, namespace: $id, annotations: {keelson.dev/create-only: "true"}}}`
	}
	r.apply(seed("first"))
	r.patch(seed(""), "", `{data: {k: edited}}`)
	set := r.apply(seed("second"))
	r.wantReady(r.check(set))
	r.wantText(r.live(seed("")).String("data", "k"), "edited")
	r.delete(seed(""))
	r.wantDrift(r.check(set), "was deleted")
	r.apply(seed("second"))
	r.wantText(r.live(seed("")).String("data", "k"), "second")
}

func TestAChangedImmutableField(t *testing.T) {
	r := newRig(t)
	binding := func(role string) string {
		return `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a, namespace: $id},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ` + role + `}}`
	}
	r.apply(job("once:1"), binding("a"), claim)
	r.apply(job("once:2"), binding("b"), claim)
	r.wantText(fmt.Sprint(r.live(job("")).Get("spec"), r.live(binding("")).Get("roleRef")), "once:2", "name:b")

	r.wantError(r.client.ApplySet(r.ctx(), r.set(job(""))), sdk.ErrPermanent, "image")
	r.wantPresent(true, job(""))

	err := r.client.ApplySet(r.ctx(), r.set(strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1)))
	r.wantError(err, sdk.ErrPermanent, "PersistentVolumeClaim $id/data", "immutable", "could lose data")
	r.wantPresent(true, claim)
}

func TestSecretValuesStayHidden(t *testing.T) {
	r := newRig(t)
	for _, body := range []string{
		`data: {pin: 73217321}`,
		`data: {pin: "73217321!"}`,
		`stringData: [73217321]`,
		`type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "73217321x"}`,
	} {
		for _, err := range []error{
			r.client.ApplySet(r.ctx(), r.set(secret(body))), r.admin.Apply(r.ctx(), r.object(secret(body))),
		} {
			r.wantError(err, sdk.ErrPermanent, "Secret $id/key")
			if strings.Contains(err.Error(), "7321") {
				t.Errorf("the value is in %q", err)
			}
		}
	}
	r.apply(secret(`data: {pin: "73217321"}`))
	otherPin := sdk.Condition{Object: r.ref(secret("")), JSONPath: "{.data.pin}", Value: "other"}
	status, err := r.admin.Check(r.ctx(), otherPin)
	if err != nil || strings.Contains(fmt.Sprint(status), "7321") {
		t.Errorf("got %v, %v", status, err)
	}
}

func TestDiff(t *testing.T) {
	r := newRig(t)
	r.apply(configMap("same", "k: v"), configMap("edit", "k: a"), configMap("gone", ""),
		secret(`stringData: {pin: a}`), job("once:1"), claim)
	client, seen := r.counted()
	changes, err := client.DiffSet(r.ctx(), r.set(configMap("same", "k: v"), configMap("edit", "k: b"),
		secret(`stringData: {pin: b}`),
		job("once:2"), widgetCRD, widget("a"), configMap("Bad", "")))
	r.must(err)
	var lines []string
	for _, change := range changes {
		lines = append(lines, fmt.Sprint(change.Action, " ", change.Object, " ", change.Fields))
	}
	want := r.expand(`create CustomResourceDefinition widgets.$id.test []
refuse ConfigMap $id/Bad []
update ConfigMap $id/edit [{.data.k "a" "b"}]
update Secret $id/key [{.data.pin (hidden) (hidden)}]
recreate Job $id/once []
create Widget $id/a []
prune ConfigMap $id/gone []`)
	if got := strings.Join(lines, "\n"); got != want || seen.writes.Load() != 0 {
		t.Errorf("got, after %d writes:\n%s\nwant:\n%s", seen.writes.Load(), got, want)
	}
}

func TestAServiceThatWasCutOffGetsItsAddressBack(t *testing.T) {
	r := newRig(t)
	apiService := r.live(`{apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}}`)
	first := netip.MustParseAddr(apiService.String("spec", "clusterIP"))
	reservedFor := func(service string, address netip.Addr) kube.Set {
		r.put(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: %s},
    spec: {parentRef: {resource: services, namespace: $id, name: %s}}}`, address, service))
		return r.set(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: dns, namespace: $id},
    spec: {clusterIP: %s, ports: [{port: 53}]}}`, address))
	}
	r.wantError(r.client.ApplySet(r.ctx(), reservedFor("another", first.Next())), sdk.ErrPermanent, "already allocated")
	r.must(r.client.ApplySet(r.ctx(), reservedFor("dns", first.Next().Next())))

	// Addresses belong to no namespace, and the server outlives this test.
	r.delete(`{apiVersion: v1, kind: Service, metadata: {name: dns, namespace: $id}}`)
	r.delete(fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: %s}}`, first.Next()))
}
