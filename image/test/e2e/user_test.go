//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

// withBackend returns the options that [worksForAUser] needs.
func withBackend(t *testing.T) []string {
	t.Helper()
	options, err := fixture.Folder(t.TempDir()).Backend(t.Context())
	scenario.Must(t, err)
	return options
}

// worksForAUser takes every path between the API server, the kubelet and a pod.
func worksForAUser(t *testing.T, node scenario.Node) {
	const (
		template = `{"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "unwanted"},
			"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}`
		nodeAddress = `$(kubectl get pod backend --output=jsonpath={.status.hostIP})`
	)
	objects, text := backendObjects(t), rand.Text()
	kubectl := func(verb string) {
		node.Run(t, "sh", "-ec", `printf %s "$1" | kubectl `+verb+` --filename=-`, "sh", objects)
	}
	node.Run(t, "mkdir", "-p", "/var/lib/backend")
	kubectl("create")

	node.Await(t, "the pod's log", "kubectl logs backend | grep serving")
	node.Shell(t, "kubectl exec backend -- /backend write "+text)
	wantOutput(t, node, "cat /var/lib/backend/text", text)
	node.Await(t, "the NodePort", "curl --silent --show-error --max-time 2 "+nodeAddress+":30080/text | grep -x "+text)
	wantOutput(t, node, `kubectl port-forward pod/backend 18080:8080 >/dev/null & trap "kill $!" EXIT
		curl --silent --retry 20 --retry-delay 1 --retry-connrefused 127.0.0.1:18080/text`, text)
	node.Await(t, "the webhook",
		"echo '"+template+"' | kubectl create --dry-run=server --filename=- 2>&1 | grep 'the backend refuses unwanted'")
	node.Await(t, "the aggregated API",
		"kubectl get --raw /apis/lab.keelson.dev/v1/callers/me | grep -x 'kubernetes-admin through front-proxy-client'")

	kubectl("delete")
}

func backendObjects(t *testing.T) string {
	t.Helper()
	objects, err := os.ReadFile("testdata/backend.yaml")
	scenario.Must(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey("backend.default.svc", nil, nil)
	scenario.Must(t, err)
	encode := base64.StdEncoding.EncodeToString
	return strings.NewReplacer("CERTIFICATE", encode(certificate), "PRIVATE_KEY", encode(key)).Replace(string(objects))
}
