package access

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

func hostAgent(namespace, name string) string {
	return `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ` + name + `, namespace: ` + namespace + `}
spec: {template: {spec: {hostNetwork: true, containers: [{name: agent, image: agent}]}}}
`
}

func TestAFleetsAgentIsAdmittedLikeAnAddon(t *testing.T) {
	device := startRegistration(t, func(*plugintest.Device) {})
	device.Kube.Put(podsecurity.Policy()[0], sdk.Object{
		"apiVersion": "v1", "kind": "Namespace", "metadata": sdk.Object{"name": "default"},
	})
	policy := "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: agent, namespace: fleet}}\n"
	device.WriteFile(dropped,
		whole+policy+hostAgent("fleet", "agent")+hostAgent("default", "one")+hostAgent("default", "two"))
	writes := device.Converge(registrationName)
	opened := slices.IndexFunc(writes, func(write string) bool {
		return strings.HasPrefix(write, "patch Namespace fleet")
	})
	if !podsecurity.IsOpen(device.Kube.Object(podsecurity.NamespaceRef("fleet"))) ||
		opened > slices.Index(writes, "apply DaemonSet fleet/agent") {
		t.Errorf("the agent's pods are refused after %q", writes)
	}
	stored := device.Kube.Object(sdk.Ref{
		APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy", Namespace: "fleet", Name: "agent",
	})
	addontest.WantText(t, stored.String("metadata", "labels", "keelson.dev/allow-unenforced"), "true")

	device.WriteFile(dropped, whole+hostAgent("default", "one"))
	device.Converge(registrationName)
	grants := device.Kube.Object(podsecurity.NamespaceRef("default")).Object("metadata", "annotations")
	addontest.WantText(t, grants.String("pod-security.keelson.dev/"+grantOwner), "DaemonSet/one|DaemonSet/two")
}

func TestAnAgentIsAdmittedOnceBaselineIsEnforced(t *testing.T) {
	device := startRegistration(t, func(*plugintest.Device) {})
	device.WriteFile(dropped, whole+hostAgent("fleet", "agent"))
	for _, enforced := range []bool{false, true} {
		device.Converge(registrationName)
		if podsecurity.IsOpen(device.Kube.Object(podsecurity.NamespaceRef("fleet"))) != enforced {
			t.Errorf("the namespace is open: %t", !enforced)
		}
		device.Kube.Put(podsecurity.Policy()[0])
	}
}
