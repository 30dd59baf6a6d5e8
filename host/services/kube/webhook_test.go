package kube_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"keelson.dev/keelson/sdk"
)

// webhookService leads the API server to loopback, as no cluster address exists.
const webhookService = `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: $id},
  spec: {type: ExternalName, externalName: localhost, selector: {app: web}}}`

// webhook serves admission on loopback. It denies objects named "denied".
type webhook struct {
	up     atomic.Bool
	port   int
	bundle string
}

func (r *rig) webhook() *webhook { return r.webhookValidFor(24 * time.Hour) }

// webhookValidFor counts from an hour ago.
func (r *rig) webhookValidFor(life time.Duration) *webhook {
	options := cert.SelfSignedCertKeyOptions{Host: r.expand("web.$id.svc"), MaxAge: life}
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(options)
	r.must(err)
	pair, err := tls.X509KeyPair(chain, key)
	r.must(err)
	hook := &webhook{bundle: base64.StdEncoding.EncodeToString(chain)}
	server := httptest.NewUnstartedServer(hook)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	r.Cleanup(server.Close)
	hook.port = portOf(server)
	return hook
}

func portOf(server *httptest.Server) int {
	address, _ := server.Listener.Addr().(*net.TCPAddr)
	return address.Port
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method == http.MethodGet {
		return // discovery, when it plays an aggregated API
	}
	var review sdk.Object
	if !h.up.Load() || json.NewDecoder(request.Body).Decode(&review) != nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	allowed := review.String("request", "name") != "denied"
	review["response"] = sdk.Object{"uid": review.Get("request", "uid"), "allowed": allowed}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (h *webhook) config(group, resource string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
    metadata: {name: $id},
  webhooks: [{name: check.test.dev, sideEffects: None, admissionReviewVersions: [v1],
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $id}},
    clientConfig: {caBundle: %s, service: {namespace: $id, name: web, port: %d}},
    rules: [{operations: [CREATE, UPDATE], apiGroups: [%q], apiVersions: ["*"], resources: [%s]}]}]}`,
		h.bundle, h.port, group, resource)
}

func TestResourcesWaitForTheirWebhooksBackend(t *testing.T) {
	r := newRig(t)
	r.kubelet("$id", "boot-1", "True")
	hook := r.webhook()
	hook.up.Store(true)
	apply := r.startApply(r.set(widget("a"), hook.config("$id.test", "widgets"), webhookService, deployment, widgetCRD))
	apply.waitsFor("it serves webhook check.test.dev")
	r.wantPresent(false, widget("a"))
	r.status(deployment, `{observedGeneration: 1, replicas: 1, updatedReplicas: 1}`)
	r.runPod("web-1", "$id", "aaa")
	r.must(<-apply.done)
	r.wantPresent(true, widget("a"))
}

func TestASilentWebhookIsNamedAndRetriedAndADenialIsPermanent(t *testing.T) {
	r := newRig(t)
	hook := r.webhook()
	r.put(webhookService, hook.config("", "configmaps"))
	var err error
	r.eventually("the API server to load the webhook", func() bool {
		err = r.admin.Apply(r.ctx(), r.object(configMap("probe", "")))
		return err != nil
	})
	r.wantError(err, nil, "webhook check.test.dev does not answer")

	apply := r.startApply(r.set(configMap("a", ""), deployment))
	apply.waitsFor("webhook check.test.dev to answer")
	r.wantPresent(true, deployment)
	hook.up.Store(true)
	r.must(<-apply.done)
	r.wantError(r.client.ApplySet(r.ctx(), r.set(configMap("denied", ""))), sdk.ErrPermanent, "check.test.dev", "denied")
}

func TestAnExpiredCertificateIsNamedAsTheCause(t *testing.T) {
	r := newRig(t)
	hook := r.webhookValidFor(time.Minute)
	hook.up.Store(true)
	r.put(webhookService, hook.config("", "configmaps"))
	r.eventually("a write to name the expiry", func() bool {
		err := r.admin.Apply(r.ctx(), r.object(configMap("probe", "")))
		return err != nil && strings.Contains(err.Error(), "webhook check.test.dev") &&
			strings.Contains(err.Error(), "certificate has expired")
	})

	// The API server calls this one Available, since its own probe checks no certificate.
	service := fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$id.test},
  spec: {group: $id.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
    caBundle: %s, service: {namespace: $id, name: web, port: %d}}}`,
		hook.bundle, hook.port)
	set := r.apply(service)
	defer r.delete(service)
	r.eventually("the Check to name the expiry", func() bool {
		status := r.check(set)
		return !status.Ready && strings.Contains(status.Message, "certificate has expired")
	})
}

func TestAWebhookOnPodsWaitsForItsOwnPod(t *testing.T) {
	r := newRig(t)
	config := r.webhook().config("", "pods")
	apply := r.startApply(r.set(config, webhookService, deployment))
	apply.waitsFor("Deployment $id/web to get a pod")
	r.wantPresent(false, config)
	r.status(deployment, `{replicas: 1}`)
	r.must(<-apply.done)
	r.wantPresent(true, config)
}

func TestAFailedDefinitionEndsTheWaitForIt(t *testing.T) {
	r := newRig(t)
	broken := strings.Replace(widgetCRD, "plural: widgets", "plural: others", 1)
	r.wantError(r.client.ApplySet(r.ctx(), r.set(broken, widget("a"))), sdk.ErrPermanent, "CustomResourceDefinition")
}

func TestAWebhookThatCannotAnswerYetComesAfterItsSetsResources(t *testing.T) {
	for _, backend := range [][]string{nil, {webhookService, deployment}} {
		r := newRig(t)
		hook := r.webhook()
		hook.bundle = `""`
		config := hook.config("$id.test", "widgets")
		if backend != nil {
			config = strings.Replace(config, "{name: $id}",
				`{name: $id, annotations: {keelson.dev/after-resources: "true"}}`, 1)
		}
		r.apply(append(backend, widgetCRD, config, widget("a"))...)
		// All objects share one etcd, whose revisions give the order of the writes.
		revision := func(manifest string) int {
			number, err := strconv.Atoi(r.live(manifest).String("metadata", "resourceVersion"))
			r.must(err)
			return number
		}
		if revision(config) < revision(widget("a")) {
			t.Errorf("with %d objects behind it, the webhook came first", len(backend))
		}
	}
}
