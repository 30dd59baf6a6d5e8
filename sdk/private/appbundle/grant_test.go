package appbundle

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

func object(apiVersion, kind, fields string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, namespace: shop}, %s}", apiVersion, kind, fields)
}

func pod(fields string) string {
	return object("batch/v1", "CronJob",
		"spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: b}], "+fields+"}}}}}")
}

func avoiding(fields string) string {
	return pod("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {}, " + fields + "}]}}")
}

func check(g Grant, text string) string {
	return fmt.Sprint(g.Check("shop", []sdk.Component{{Objects: manifest.MustParse("a.yaml", []byte(text))}}))
}

func TestAConfinedAppStaysInItsNamespace(t *testing.T) {
	const rbac, accepted = "rbac.authorization.k8s.io/v1", "<nil>"
	namespace := func(metadata string) string { return "{apiVersion: v1, kind: Namespace, metadata: {" + metadata + "}}" }
	for _, c := range [][2]string{
		{pod("hostNetwork: false, priorityClassName: '', volumes: [{name: v, emptyDir: {}}]"), accepted},
		{object("v1", "Service", "spec: {clusterIP: None, externalIPs: [], type: NodePort}"), accepted},
		{namespace("name: shop, labels: {name: shop, pod-security.kubernetes.io/enforce: restricted}"), accepted},
		{avoiding("namespaces: [shop]"), accepted},

		{avoiding("namespaces: [shop, kube-system]"), "affinity"},
		{avoiding("namespaceSelector: {}"), "affinity"},
		{object("networking.k8s.io/v1", "NetworkPolicy", ""), "not among the key's kinds"},
		{object("v1", "Service", "spec: {type: LoadBalancer, ports: [{port: 6443}]}"), "LoadBalancer"},
		{pod("initContainers: [{name: b, ports: [{hostPort: 2.2e+1}]}]"), "hostPort is beyond"},
		{object(rbac, "ClusterRoleBinding", ""), "whole cluster"},
		{object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", ""), "whole cluster"},
		{object("apiextensions.k8s.io/v1", "CustomResourceDefinition", ""), "whole cluster"},
		{object("v1", "PersistentVolume", ""), "whole cluster"},
		{object(rbac, "RoleBinding", ""), "not among the key's kinds"},
		{object("policy/v1", "PodDisruptionBudget", ""), "not among the key's kinds"},
		{object("discovery.k8s.io/v1", "EndpointSlice", ""), "not among the key's kinds"},
		{object("keelson.dev/v1", "OSUpgrade", ""), "not among the key's kinds"},
		{object("example.com/v1", "ConfigMap", ""), "not among the key's kinds"},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: kube-system}}", "outside the app's own"},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", `set namespace = "shop"`},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, finalizers: [a]}}", "metadata.finalizers"},
		{namespace("name: bank"), "outside the app's own"},
		{namespace("name: shop, labels: {pod-security.kubernetes.io/enforce: privileged}"), "enforce=privileged"},
		{namespace("name: shop, labels: {name: monitoring}"), "name=monitoring"},
		{object("v1", "Secret", "type: kubernetes.io/service-account-token"), "has the type"},
		{object("v1", "Service", "spec: {externalIPs: [10.0.0.1]}"), "spec.externalIPs"},
		{object("v1", "Service", "spec: {loadBalancerIP: 10.0.0.1}"), "spec.loadBalancerIP"},
		{object("v1", "Service", "spec: {clusterIP: 10.96.0.10}"), "spec.clusterIP"},
		{object("v1", "PersistentVolumeClaim", "spec: {volumeName: theirs}"), "spec.volumeName"},
		{object("apps/v1", "StatefulSet", "spec: {volumeClaimTemplates: [{spec: {volumeName: theirs}}]}"), "volumeName"},
		{object("apps/v1", "Deployment", "spec: {template: {metadata: {annotations: {k8s.v1.cni.cncf.io/networks: lan}}}}"),
			"not among the key's annotations"},
		{pod("hostNetwork: true"), "hostNetwork"},
		{pod("priorityClassName: system-node-critical"), "priorityClassName"},
		{pod("runtimeClassName: gpu"), "runtimeClassName"},
		{pod("volumes: [{name: v, hostPath: {path: /}}]"), "hostPath"},
		{pod("volumes: [{name: v, iscsi: {lun: 1}}]"), "iscsi"},
		{pod("volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {volumeName: theirs}}}}]"), "volumeName"},
		{pod("initContainers: [{name: b, securityContext: {privileged: true}}]"), "privileged is beyond"},
		{pod("initContainers: [{name: b, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]"), "capabilities is beyond"},
	} {
		if got := check(Grant{}, c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%s\ngot %s, want %s", c[0], got, c[1])
		}
		if got := check(Grant{Cluster: true}, c[0]); got != accepted {
			t.Errorf("%s\nis refused to the board's own key: %s", c[0], got)
		}
	}
}

func TestTheBoardWidensAGrantByName(t *testing.T) {
	g := Grant{Kinds: []string{"VirtualMachine.kubevirt.io"}, Annotations: []string{"example.com"}}
	machine := func(volume string) string {
		return object("kubevirt.io/v1", "VirtualMachine",
			"spec: {template: {metadata: {annotations: {example.com/a: b}}, spec: {volumes: [{"+volume+": {}}]}}}")
	}
	if plain, host := check(g, machine("dataVolume")), check(g, machine("hostDisk")); plain != "<nil>" ||
		!strings.Contains(host, "hostDisk") {
		t.Errorf("got %s, and %s", plain, host)
	}
	secret := sdk.Condition{Object: sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "bank", Name: "a"}}
	if g.Check("shop", []sdk.Component{{ReadyWhen: []sdk.Condition{secret}}}) == nil {
		t.Error("it may wait for another namespace's Secret")
	}
}

func TestAMachineGetsNoOtherNamespacesDiskOrNetwork(t *testing.T) {
	g := Grant{Kinds: []string{"DataVolume.cdi.kubevirt.io", "VirtualMachine.kubevirt.io"}}
	disk := func(spec string) string { return object("cdi.kubevirt.io/v1beta1", "DataVolume", "spec: {"+spec+"}") }
	machine := func(spec string) string { return object("kubevirt.io/v1", "VirtualMachine", "spec: {"+spec+"}") }
	onLAN := machine("template: {spec: {networks: [{name: a, multus: {networkName: default/lan}}]}}")
	for _, c := range [][2]string{
		{disk("source: {pvc: {namespace: shop, name: a}}, storage: {volumeMode: Block}"), "<nil>"},
		{disk("source: {pvc: {namespace: bank, name: a}}"), "namespace bank"},
		{disk("source: {snapshot: {namespace: bank, name: a}}"), "namespace bank"},
		{disk("storage: {dataSourceRef: {namespace: bank, name: a}}"), "namespace bank"},
		{machine("dataVolumeTemplates: [{spec: {sourceRef: {namespace: bank, name: a}}}]"), "namespace bank"},
		{disk("storage: {volumeName: theirs}"), "volumeName"},
		{disk("pvc: {selector: {}}"), "selector"},
		{onLAN, "Multus"},
	} {
		if got := check(g, c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%s\ngot %s, want %s", c[0], got, c[1])
		}
	}
	if g.Annotations = []string{"k8s.v1.cni.cncf.io"}; check(g, onLAN) != "<nil>" {
		t.Error(check(g, onLAN))
	}
}
