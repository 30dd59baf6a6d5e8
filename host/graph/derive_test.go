package graph_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
)

func objects(name, yaml string) component {
	return component{Name: name, Objects: manifest.MustParse(name, []byte(yaml))}
}

const (
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: widgetry.example.com},
  spec: {group: example.com, names: {kind: Widget, plural: widgetry}}}`
	widget    = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}}`
	namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`
	service   = `{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: hooks}}`
)

func webhook(rule, extra string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: v},
  webhooks: [{name: v.example.com, clientConfig: {service: {namespace: hooks, name: hook}},
		rules: [` + rule + `]` + extra + `}]}`
}

func reason(g *graph.Graph, from, on string) string {
	for _, edge := range g.Node(from).Edges {
		if edge.On == on {
			return edge.Reason
		}
	}
	return ""
}

func TestDerivedEdges(t *testing.T) {
	const widgets = `{apiGroups: [example.com], resources: [widgetry], operations: [CREATE]}`
	tests := map[string]struct{ definer, user, other, want string }{
		"CRD":       {widgetCRD, widget, "", "Widget shop/w uses CRD Widget.example.com"},
		"namespace": {namespace, widget, "", "Widget shop/w uses namespace shop"},
		"service account": {
			`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`,
			`{apiVersion: batch/v1, kind: CronJob, metadata: {name: j, namespace: default},
  spec: {jobTemplate: {spec: {template: {spec: {serviceAccountName: robot}}}}}}`,
			"", "CronJob default/j uses service account default/robot",
		},
		"built-in namespace": {
			`{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}`,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: kube-system}}`, "", "",
		},
		"its own namespace too": {namespace, namespace + "\n---\n" + widget, "", ""},
		"webhook": {
			service, widget, widgetCRD + "\n---\n" + webhook(widgets, ""), "webhook v.example.com intercepts Widget shop/w",
		},
		"catch-all webhook": {service, widget, webhook(`{apiGroups: ["*"], resources: ["*"], operations: ["*"]}`, ""), ""},
		"webhook on deletion": {
			service, widget, webhook(`{apiGroups: [example.com], resources: ["*"], operations: [DELETE]}`, ""), "",
		},
		"webhook that skips the namespace": {
			service, widget, widgetCRD + "\n---\n" + webhook(widgets,
				`, namespaceSelector: {matchExpressions: [
				{key: kubernetes.io/metadata.name, operator: NotIn, values: [shop]}]}`), "",
		},
		"webhook for other labels": {
			service, widget, widgetCRD + "\n---\n" + webhook(widgets, `, objectSelector: {matchLabels: {a: b}}`), "",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			g := withVendor(objects("user", test.user), objects("definer", test.definer), objects("other", test.other))
			if got := reason(g, "user", "definer"); got != test.want {
				t.Errorf("got the edge %q, want %q", got, test.want)
			}
		})
	}
}

func TestDerivedEdgeClosesNoCycle(t *testing.T) {
	definer := objects("definer", namespace)
	definer.Needs = list("user")
	g := withVendor(objects("user", widget), definer)
	if got := edges(g, "user"); got != "api" || len(faults(g)) > 0 {
		t.Errorf("user waits for %q, with faults %v", got, faults(g))
	}
}

func TestDerivedEdgeToBestEffortIsSoft(t *testing.T) {
	definer := objects("definer", namespace)
	definer.BestEffort = true
	if got := edges(withVendor(objects("user", widget), definer), "user"); got != "api definer?" {
		t.Errorf("user waits for %q", got)
	}
}

func documents(all ...string) string { return strings.Join(all, "\n---\n") }

func pods(spec string) string {
	return `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d, namespace: shop},
  spec: {template: {spec: {containers: [], ` + spec + `}}}}`
}

func TestNoDerivedEdgePutsTheNetworkBehindItself(t *testing.T) {
	// The node provides both even with its bridge off.
	network := component{
		Name: "node-ready", Provides: list(sdk.PodNetwork, cni.Primary), Needs: list("api"), Before: list("dns"),
	}
	policy := objects("policy", webhook(`{apiGroups: [""], resources: [namespaces], operations: [CREATE]}`, ""))
	policy.After = list(sdk.PodNetwork)
	base := objects("base", namespace)
	agent := objects("agent", documents(pods("hostNetwork: true"), strings.Replace(namespace, "shop", "net", 1)))
	g := withVendor(network, policy, base, agent)
	if got := edges(g, "agent") + ", " + edges(g, "base"); got != "api base, api" {
		t.Errorf("the agent and its namespace wait for %s", got)
	}
	bridge := component{Name: "bridge"}
	bridge.Contributions = []sdk.Contribution{cni.Choice{BridgeByDefault: true}.Contribution()}
	g = withVendor(network, policy, base, agent, bridge)
	if got := edges(g, "agent"); got != "api base policy" {
		t.Errorf("where another brings the network, the agent waits for %s", got)
	}
	base = objects("base", documents(namespace, pods("")))
	agent = objects("agent", strings.Replace(pods("hostNetwork: true"), "name: d", "name: e", 1))
	if got := edges(withVendor(network, base, agent), "agent"); got != "api" {
		t.Errorf("the agent waits for %s, whose pods wait for it", got)
	}
}

func TestAWebhookOnKubernetesOwnObjectsComesAfterDNS(t *testing.T) {
	for group, want := range map[string]string{
		`"*"`: "api dns", `""`: "api dns", "discovery.k8s.io": "api dns", "example.com": "api",
	} {
		engine := spine()
		engine.Components[3].Objects = objects("dns", service).Objects
		rule := `{apiGroups: [` + group + `], resources: [services], operations: [CREATE]}`
		vendor := graph.Description{Plugin: "vendor", Components: []component{objects("policy", webhook(rule, ""))}}
		g := graph.Build([]graph.Description{engine, vendor}, sdk.ControlPlane)
		if got := edges(g, "policy"); got != want || edges(g, "dns") != "api" {
			t.Errorf("for %s the webhook waits for %s, and DNS for %s", group, got, edges(g, "dns"))
		}
	}
}

func TestMachinesAndClaimsWaitForWhatServesThem(t *testing.T) {
	claim := func(spec string) string {
		return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {` + spec + `}}`
	}
	const machine = `{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: m}, spec: {`
	for user, want := range map[string]string{
		machine + `}}`: "api virt",
		machine + `dataVolumeTemplates: [{spec: {storage: {}}}]}}`:                                 "api disks importer virt",
		`{apiVersion: cdi.kubevirt.io/v1, kind: DataVolume, metadata: {name: d}, spec: {pvc: {}}}`: "api disks importer",
		`{apiVersion: pool.kubevirt.io/v1, kind: VirtualMachinePool, metadata: {name: p}}`:         "api virt",
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s},
  spec: {volumeClaimTemplates: [{spec: {}}]}}`: "api disks",
		claim("storageClassName: local"): "api local",
		claim("storageClassName: other"): "api disks",
		claim(`storageClassName: ""`):    "api",
	} {
		g := withVendor(objects("user", user),
			component{Name: "virt", Provides: list("kubevirt.io")},
			component{Name: "importer", Provides: list("cdi.kubevirt.io")},
			component{Name: "disks", Provides: list("storage")},
			objects("local", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}}`))
		if got := edges(g, "user"); got != want {
			t.Errorf("%s waits for %s, want %s", user, got, want)
		}
	}
}

func TestTwoComponentsMayDefineAnObjectOnlyAlike(t *testing.T) {
	configMap := func(metadata, value string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, ` + metadata + `}, data: {k: ` + value + `}}`
	}
	for other, want := range map[string]string{
		configMap("namespace: default", "new"): "",
		configMap("namespace: shop", "old"):    "",
		configMap("namespace: default", "old"): "it defines ConfigMap default/a differently from component app",
	} {
		found := faults(withVendor(objects("app", configMap("", "new")), objects("app-old", other)))
		if got, _, _ := strings.Cut(found["app-old"], ":"); got != want || found["app"] != "" {
			t.Errorf("%s gave %v", other, found)
		}
	}
}
