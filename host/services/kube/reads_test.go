package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

func (r *rig) finds(client *kube.Client, manifest string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		_, err := client.For("plugin").Get(ctx, r.ref(manifest))
		return err == nil
	}
}

func TestNotFoundAndAnEmptyListAreReads(t *testing.T) {
	r := newRig(t)
	api := r.client.For("plugin")
	_, err := api.Get(r.ctx(), r.ref(configMap("a", "")))
	r.wantError(err, sdk.ErrNotFound, "ConfigMap $id/a")
	for i := range 20 {
		object := configMap(fmt.Sprint("a", i), "")
		r.reader().after(func() { r.put(object) }, r.finds(r.client, object))
	}
	relabel := func() { r.patch(configMap("a0", ""), "", `{metadata: {labels: {a: b}}}`) }
	r.reader().after(relabel, func(ctx context.Context) bool {
		objects, _ := api.List(ctx, sdk.Query{APIVersion: "v1", Kind: "ConfigMap", Namespace: r.id, Labels: "a=b"})
		return len(objects) == 1 && objects[0].Ref() == r.ref(configMap("a0", ""))
	})
}

func TestAKindComesAndGoes(t *testing.T) {
	r := newRig(t)
	api, rd := r.client.For("plugin"), r.reader()
	for range 2 {
		_, err := api.Get(r.ctx(), r.ref(widget("a")))
		r.wantError(err, sdk.ErrNotFound)
		objects, err := api.List(r.ctx(), sdk.Query{APIVersion: r.expand("$id.test/v1"), Kind: "Widget"})
		if len(objects) != 0 || err != nil {
			t.Fatalf("got %v, %v", objects, err)
		}
		install := func() { r.must(r.connect(r.server.Kubeconfig).ApplySet(r.ctx(), r.set(widgetCRD, widget("a")))) }
		rd.after(install, r.finds(r.client, widget("a")))
		rd.after(func() { r.delete(widgetCRD) }, func(ctx context.Context) bool {
			_, err := api.Get(ctx, r.ref(widget("a")))
			return errors.Is(err, sdk.ErrNotFound)
		})
		r.eventually("the CRD to go", func() bool { return r.live(widgetCRD) == nil })
	}
}

func TestForbiddenIsUnknownUntilRightsAreGranted(t *testing.T) {
	r := newRig(t)
	r.put(configMap("a", ""))
	nobody := r.connect(r.server.Unprivileged)
	_, err := nobody.For("plugin").Get(r.ctx(), r.ref(configMap("b", "")))
	r.wantError(err, nil, "forbidden")
	r.reader().after(func() {
		r.put(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a, namespace: $id},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: nobody}]}`)
	}, r.finds(nobody, configMap("a", "")))
}

func TestAnAggregatedAPIThatIsDownIsUnknown(t *testing.T) {
	r := newRig(t)
	service := `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$id.test},
  spec: {group: $id.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
    service: {namespace: $id, name: absent}}}`
	set := r.apply(service)
	r.wantWaiting(r.check(set), "APIService v1.$id.test to be Available")
	var err error
	get := func(ctx context.Context) bool {
		_, err = r.client.For("plugin").Get(ctx, r.ref(widget("a")))
		return errors.Is(err, sdk.ErrNotFound)
	}
	r.eventually("the API to be registered", func() bool { return !get(r.ctx()) })
	r.wantError(err, nil)
	r.reader().after(func() { r.delete(service) }, get)
}

func TestAServerThatIsStartingIsUnknown(t *testing.T) {
	r := newRig(t)
	var ready atomic.Bool
	client := r.connect(r.server.Proxy(t, func(w http.ResponseWriter, request *http.Request, api http.Handler) {
		if request.URL.Path == "/readyz" && !ready.Load() {
			http.Error(w, "[-]poststarthook failed", http.StatusInternalServerError)
			return
		}
		api.ServeHTTP(w, request)
	}))
	r.reader().after(func() { ready.Store(true) }, func(ctx context.Context) bool {
		_, err := client.For("plugin").Get(ctx, r.ref(widget("a")))
		return errors.Is(err, sdk.ErrNotFound)
	})
}

func TestAWatchThatExpiresMissesNothing(t *testing.T) {
	r := newRig(t)
	changed := make(chan struct{})
	var watches atomic.Int64
	client := r.connect(r.server.Proxy(t, func(w http.ResponseWriter, request *http.Request, api http.Handler) {
		if !request.URL.Query().Has("watch") || watches.Add(1) > 1 {
			api.ServeHTTP(w, request)
			return
		}
		<-changed
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"type":"ERROR","object":`+
			`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
	}))
	rd := r.reader()
	rd.after(func() { r.put(configMap("a", "")); close(changed) }, r.finds(client, configMap("a", "")))
	rd.after(func() { r.delete(configMap("a", "")) }, func(ctx context.Context) bool {
		return !r.finds(client, configMap("a", ""))(ctx)
	})
}

func TestReadersFollowTheAPIThroughARestart(t *testing.T) {
	r := rigOn(t, kubetest.Start(t))
	set := r.apply(configMap("a", ""))
	var status sdk.Status
	var err error
	check := func(ctx context.Context) { status, err = r.client.CheckSet(ctx, set) }
	rd, prober := r.reader(), r.connect(r.server.Kubeconfig).For("engine")
	readyz := func(ctx context.Context) bool {
		_, err := prober.Do(ctx, sdk.Request{Path: "/readyz"})
		return err == nil
	}
	rd.after(func() {
		r.reader().after(r.server.KillAPI, func(ctx context.Context) bool { return !readyz(ctx) })
	}, func(ctx context.Context) bool { check(ctx); return err != nil })
	check(r.ctx())
	r.wantError(err, nil, "does not answer")
	rd.after(func() {
		r.reader().after(func() { r.server.RestartAPI(t) }, readyz)
	}, func(ctx context.Context) bool { check(ctx); return status.Ready })
	rd.after(func() { r.delete(configMap("a", "")) }, func(ctx context.Context) bool { check(ctx); return status.Drifted })
}

func TestTheClientFollowsItsKubeconfig(t *testing.T) {
	r := newRig(t)
	r.put(configMap("a", ""))
	client := kube.New(kube.Options{})
	defer client.Close()
	_, err := client.For("plugin").Get(r.ctx(), r.ref(configMap("a", "")))
	r.wantError(err, nil, "no kubeconfig")

	path := filepath.Join(t.TempDir(), "not", "yet", "admin.conf")
	install := func(from string) {
		content, err := os.ReadFile(from)
		r.must(err)
		r.must(durable.WriteFile(path, content, 0o600))
	}
	rd, finds := r.reader(), r.finds(client, configMap("a", ""))
	rd.after(func() { client.Use(path); install(r.server.Kubeconfig) }, finds)
	rd.after(func() { install(r.server.Unprivileged) }, func(ctx context.Context) bool { return !finds(ctx) })
	rd.after(func() { client.Use(r.server.Kubeconfig) }, finds)
	r.must(os.WriteFile(path, []byte("clusters: ["), 0o600))
	client.Use(path)
	if !finds(r.ctx()) {
		t.Error("a damaged file replaced a good one")
	}
}

func TestMembers(t *testing.T) {
	r := newRig(t)
	for name, labels := range map[string]string{
		"$id-a": `{node-role.kubernetes.io/control-plane: ""}`,
		"$id-b": `{node-role.kubernetes.io/control-plane: "", keelson.dev/role: witness}`,
		"$id-c": `{}`,
	} {
		r.kubelet(name, "boot-1", "True")
		r.patch(node(name), "", `{metadata: {labels: `+labels+`}}`)
	}
	client, seen := r.counted()
	var members sdk.Members
	rd := r.reader()
	rd.after(func() {
		r.wantText(fmt.Sprint(members), "{$id-a control-plane true} {$id-b witness true} {$id-c worker true}")
		// The second list shows that the first was compared.
		for _, bootID := range []string{"boot-2", "boot-3"} {
			before := seen.reads.Load()
			r.kubelet("$id-c", bootID, "True")
			r.eventually("the nodes to be read again", func() bool { return seen.reads.Load() > before })
		}
		if len(rd.woken) > 0 {
			t.Error("a heartbeat woke the reader")
		}
		r.kubelet("$id-c", "boot-3", "False")
	}, func(ctx context.Context) bool {
		members, _ = client.Members(ctx)
		return slices.Contains(members, sdk.Member{Name: r.id + "-c", Role: sdk.Worker})
	})
}
