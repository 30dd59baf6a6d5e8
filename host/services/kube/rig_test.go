package kube_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// waitLimit only ends a test that has failed.
const waitLimit = time.Minute

var shared kubetest.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

// rig is one test's corner of the API. Its id names its namespace, its node and
// its sets, and replaces "$id" in its manifests.
type rig struct {
	testing.TB
	id     string
	server *kubetest.Server
	// client is under test, and admin is someone else at work in the cluster.
	client *kube.Client
	admin  sdk.Kube

	mu      sync.Mutex
	bootID  string
	running []sdk.Container
}

func newRig(t *testing.T) *rig { return rigOn(t, shared.Server(t)) }

func rigOn(t testing.TB, server *kubetest.Server) *rig {
	r := &rig{TB: t, id: "t" + strings.ToLower(rand.Text()[:8]), server: server, bootID: "boot-1"}
	r.client, r.admin = r.connect(server.Kubeconfig), r.connect(server.Kubeconfig).For("admin")
	r.put(`{apiVersion: v1, kind: Namespace, metadata: {name: $id}}`)
	return r
}

// connect returns a client that remembers nothing, as after a reboot.
func (r *rig) connect(kubeconfig string) *kube.Client {
	client := kube.New(kube.Options{Containers: r, Node: func(context.Context) (sdk.NodeFacts, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return sdk.NodeFacts{Name: r.id, BootID: r.bootID}, nil
	}})
	r.Cleanup(client.Close)
	client.Use(kubeconfig)
	return client
}

// Running stands in for containerd.
func (r *rig) Running(context.Context, string) ([]sdk.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.running), nil
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), waitLimit)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$id", r.id) }

func (r *rig) object(manifest string) (object sdk.Object) {
	r.Helper()
	r.must(yaml.Unmarshal([]byte(r.expand(manifest)), &object))
	return object
}

func (r *rig) ref(manifest string) sdk.Ref { return r.object(manifest).Ref() }

func (r *rig) set(manifests ...string) kube.Set {
	r.Helper()
	set := kube.Set{Name: r.id, Manager: "keelson-test"}
	for _, manifest := range manifests {
		set.Objects = append(set.Objects, r.object(manifest))
	}
	return set
}

func (r *rig) apply(manifests ...string) kube.Set {
	r.Helper()
	set := r.set(manifests...)
	r.must(r.client.ApplySet(r.ctx(), set))
	return set
}

func (r *rig) check(set kube.Set) sdk.Status {
	r.Helper()
	status, err := r.client.CheckSet(r.ctx(), set)
	r.must(err)
	return status
}

func (r *rig) put(manifests ...string) {
	r.Helper()
	r.must(r.admin.Apply(r.ctx(), r.set(manifests...).Objects...))
}

// live returns the object that a manifest names, or nil.
func (r *rig) live(manifest string) sdk.Object {
	r.Helper()
	object, err := r.admin.Get(r.ctx(), r.ref(manifest))
	if !errors.Is(err, sdk.ErrNotFound) {
		r.must(err)
	}
	return object
}

func (r *rig) patch(manifest, subresource, patch string) {
	r.Helper()
	body, err := yaml.YAMLToJSON([]byte(r.expand(patch)))
	r.must(err)
	_, err = r.admin.Patch(r.ctx(), r.ref(manifest), sdk.Patch{Type: sdk.MergePatch, Body: body, Subresource: subresource})
	r.must(err)
}

func (r *rig) status(manifest, status string) {
	r.Helper()
	r.patch(manifest, "status", "{status: "+status+"}")
}

func (r *rig) delete(manifest string) {
	r.Helper()
	r.must(r.admin.Delete(r.ctx(), r.ref(manifest), sdk.DeleteOptions{}))
}

func (r *rig) wantPresent(want bool, manifests ...string) {
	r.Helper()
	for _, manifest := range manifests {
		live := r.live(manifest)
		if got := live != nil && live.Get("metadata", "deletionTimestamp") == nil; got != want {
			r.Fatalf("%s: present is %v, want %v", r.ref(manifest), got, want)
		}
	}
}

func (r *rig) wantText(got string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got, r.expand(part)) {
			r.Fatalf("got %q, want it to contain %q", got, r.expand(part))
		}
	}
}

func (r *rig) wantReady(status sdk.Status, warnings ...string) {
	r.Helper()
	if !status.Ready || (len(warnings) == 0 && len(status.Warnings) > 0) {
		r.Fatalf("got %+v, want ready", status)
	}
	r.wantText(strings.Join(status.Warnings, "\n"), warnings...)
}

func (r *rig) wantWaiting(status sdk.Status, parts ...string) {
	r.Helper()
	if status.Ready || status.Drifted {
		r.Fatalf("got %+v, want waiting", status)
	}
	r.wantText(status.Message, parts...)
}

func (r *rig) wantDrift(status sdk.Status, parts ...string) {
	r.Helper()
	if !status.Drifted {
		r.Fatalf("got %+v, want drift", status)
	}
	r.wantText(status.Message, parts...)
}

// wantError also demands that err is of no other kind. Nil means that the state is unknown.
func (r *rig) wantError(err, kind error, parts ...string) {
	r.Helper()
	if err == nil {
		r.Fatal("got no error")
	}
	for _, other := range []error{sdk.ErrNotFound, sdk.ErrConflict, sdk.ErrPermanent} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			r.Fatalf("got %q, for which %q is %v", err, other, errors.Is(err, other))
		}
	}
	r.wantText(err.Error(), parts...)
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// reader reads as the scheduler does: again only when woken.
type reader struct {
	*rig
	woken chan struct{}
	set   *reads.Set
}

func (r *rig) reader() *reader {
	rd := &reader{rig: r, woken: make(chan struct{}, 1)}
	r.Cleanup(func() { rd.set.Close() })
	return rd
}

func (rd *reader) read(read func(context.Context)) {
	next := reads.NewSet(func() {
		select {
		case rd.woken <- struct{}{}:
		default:
		}
	})
	read(reads.With(rd.ctx(), next))
	rd.set.Close()
	rd.set = next
}

// after makes a change, and demands that wake-ups alone lead the reader to it.
func (rd *reader) after(change func(), sees func(context.Context) bool) {
	rd.Helper()
	var seen bool
	look := func(ctx context.Context) { seen = sees(ctx) }
	if rd.read(look); seen {
		rd.Fatal("it is so before the change")
	}
	change()
	for deadline := time.After(waitLimit); !seen; {
		select {
		case <-rd.woken:
			rd.read(look)
		case <-deadline:
			rd.Fatal("the reader was not woken")
		}
	}
}

// traffic counts a client's requests.
type traffic struct{ reads, writes, watches, openWatches atomic.Int64 }

func (r *rig) counted() (*kube.Client, *traffic) {
	var seen traffic
	return r.connect(r.server.Proxy(r, func(w http.ResponseWriter, request *http.Request, api http.Handler) {
		switch {
		case request.URL.Query().Has("watch"):
			seen.watches.Add(1)
			seen.openWatches.Add(1)
			defer seen.openWatches.Add(-1)
		case request.Method == http.MethodGet:
			seen.reads.Add(1)
		case !request.URL.Query().Has("dryRun"):
			seen.writes.Add(1)
		}
		api.ServeHTTP(w, request)
	})), &seen
}

// applying is an ApplySet under way.
type applying struct {
	*rig
	said atomic.Value
	done chan error
}

func (r *rig) startApply(set kube.Set) *applying {
	a := &applying{rig: r, done: make(chan error, 1)}
	a.said.Store("")
	ctx := progress.With(r.ctx(), func(sentence, _ string) { a.said.Store(sentence) })
	go func() { a.done <- r.client.ApplySet(ctx, set) }()
	return a
}

func (a *applying) waitsFor(text string) {
	a.Helper()
	a.eventually("a report of "+text, func() bool {
		if len(a.done) > 0 {
			a.Fatalf("the apply ended with %v after %q", <-a.done, a.said.Load())
		}
		said, _ := a.said.Load().(string)
		return strings.Contains(said, a.expand(text))
	})
}
