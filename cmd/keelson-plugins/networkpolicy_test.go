package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

func TestANetworkPolicyIsRefusedWhileANodeCannotEnforceIt(t *testing.T) {
	admin := connect(t).For("test")
	device := plugintest.New(t, plugins()["node"]())
	device.Describe("")
	objects := device.Component("network-policy").Objects
	addontest.WantError(t, admin.Apply(t.Context(), objects...), "")
	labelNode := func(label string) {
		const node = `{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {keelson.dev/network-policy: %s},
			annotations: {keelson.dev/network-policy-cause: no queue}}}`
		addontest.WantError(t, admin.Apply(t.Context(), manifest.MustParse("node", fmt.Appendf(nil, node, label))...), "")
	}
	create := func(labels string) error {
		_, err := admin.Do(t.Context(), sdk.Request{
			Method: http.MethodPost, Path: "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies?dryRun=All",
			Body: fmt.Appendf(nil, `{"metadata": {"name": "closed", "labels": {%s}}, "spec": {"podSelector": {}}}`, labels),
		})
		return err
	}
	// The API server takes a moment to notice a new admission policy, or a node's new label.
	await := func(refusal string) {
		t.Helper()
		err := create("")
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); err = create("") {
			if (err == nil && refusal == "") || (refusal != "" && strings.Contains(fmt.Sprint(err), refusal)) {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
		t.Fatalf("a new NetworkPolicy gets the error %v, want %q", err, refusal)
	}

	labelNode("unsupported")
	await("node n1 cannot enforce NetworkPolicy: no queue")
	addontest.WantError(t, create(`"keelson.dev/allow-unenforced": "true"`), "")
	labelNode("enforced")
	await("")
}
