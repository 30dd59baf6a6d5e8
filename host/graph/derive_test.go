package graph_test

import (
	"testing"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk/manifest"
)

func objects(name, yaml string) component {
	return component{Name: name, Objects: manifest.MustParse(name, []byte(yaml))}
}

const (
	widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgetry.example.com},
  spec: {group: example.com, names: {kind: Widget, plural: widgetry}}}`
	widget    = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}}`
	namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`
	service   = `{apiVersion: v1, kind: Service, metadata: {name: hook, namespace: hooks}}`
)

func webhook(rule, extra string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: v},
  webhooks: [{name: v.example.com, clientConfig: {service: {namespace: hooks, name: hook}}, rules: [` + rule + `]` + extra + `}]}`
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
				`, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [shop]}]}`), "",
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
