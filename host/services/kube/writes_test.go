package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gorilla/websocket"

	"keelson.dev/keelson/sdk"
)

func TestErrorsSayWhatKindTheyAre(t *testing.T) {
	r := newRig(t)
	api, ref := r.client.For("plugin"), r.ref(configMap("a", ""))
	r.must(api.Delete(r.ctx(), ref, sdk.DeleteOptions{}))
	r.must(api.Delete(r.ctx(), r.ref(widget("a")), sdk.DeleteOptions{}))
	_, err := api.Patch(r.ctx(), ref, sdk.Patch{Type: sdk.MergePatch, Body: []byte("{}")})
	r.wantError(err, sdk.ErrNotFound)
	r.must(api.Apply(r.ctx(), r.object(configMap("a", "k: v"))))
	r.wantText(fmt.Sprint(r.live(configMap("a", "")).Get("metadata", "managedFields")), "manager:plugin")
	r.wantError(api.Delete(r.ctx(), ref, sdk.DeleteOptions{UID: "other"}), sdk.ErrConflict)
	_, err = api.Patch(r.ctx(), ref, sdk.Patch{Type: sdk.MergePatch, Body: []byte("{")})
	r.wantError(err, sdk.ErrPermanent)
	_, err = api.List(r.ctx(), sdk.Query{APIVersion: "v1", Kind: "Pod", Labels: "a in b"})
	r.wantError(err, sdk.ErrPermanent, "selector")
	_, err = api.Get(r.ctx(), sdk.Ref{Name: "a"})
	r.wantError(err, sdk.ErrPermanent, "do not name a kind")
	_, err = api.Do(r.ctx(), sdk.Request{Path: "readyz"})
	r.wantError(err, sdk.ErrPermanent, "not a path")
	_, err = api.Do(r.ctx(), sdk.Request{Path: r.expand("/api/v1/namespaces/$id/configmaps/b")})
	r.wantError(err, sdk.ErrNotFound, `configmaps "b" not found`)
	body, err := api.Do(r.ctx(), sdk.Request{Path: "/readyz?verbose=1"})
	r.must(err)
	r.wantText(string(body), "[+]ping ok")
}

func TestEvictionHonoursABudget(t *testing.T) {
	r := newRig(t)
	budget := `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: $id},
  spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`
	r.runPod("web-1", "$id", "aaa")
	r.put(budget)
	api := r.client.For("plugin")
	r.wantError(api.Evict(r.ctx(), r.id, "web-1"), sdk.ErrConflict, "disruption budget")
	r.status(budget,
		`{observedGeneration: 1, disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1}`)
	r.wantError(api.Evict(r.ctx(), r.id, "web-1"), sdk.ErrConflict, "disruption budget")
	r.delete(budget)
	r.must(api.Evict(r.ctx(), r.id, "web-1"))
	r.wantPresent(false, pod("web-1", ""))
	r.wantError(api.Evict(r.ctx(), r.id, "other"), sdk.ErrNotFound)
}

// echo stands in for a kubelet's end of a forwarded port.
func echo(w http.ResponseWriter, request *http.Request) {
	socket, err := (&websocket.Upgrader{Subprotocols: websocket.Subprotocols(request)}).Upgrade(w, request, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.Close() }()
	_, data, _ := socket.ReadMessage()
	_ = socket.WriteMessage(websocket.TextMessage, []byte("ignored"))
	_ = socket.WriteMessage(websocket.BinaryMessage, data)
	_ = socket.WriteMessage(websocket.BinaryMessage, data)
	_ = socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
}

func TestAStreamCarriesBytesThroughTheAPI(t *testing.T) {
	r := newRig(t)
	kubelet := httptest.NewTLSServer(http.HandlerFunc(echo))
	defer kubelet.Close()
	r.put(node("$id"), pod("web-1", "$id"))
	r.status(node("$id"), fmt.Sprintf(`{addresses: [{type: InternalIP, address: 127.0.0.1}],
    daemonEndpoints: {kubeletEndpoint: {Port: %d}}}`, portOf(kubelet)))
	api := r.client.For("plugin")
	path := r.expand("/api/v1/namespaces/$id/pods/web-1/portforward?ports=80")
	stream, err := api.Stream(r.ctx(), path, "v4.channel.k8s.io")
	r.must(err)
	_, err = io.WriteString(stream, "ping")
	r.must(err)
	if got, err := io.ReadAll(stream); string(got) != "pingping" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	r.must(stream.Close())
	_, err = api.Stream(r.ctx(), r.expand("/api/v1/namespaces/$id/pods/other/portforward?ports=80"), "v4.channel.k8s.io")
	r.wantError(err, sdk.ErrNotFound)
}
