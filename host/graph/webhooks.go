package graph

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// deriveWebhookEdges puts a webhook's backend before the components whose
// objects it intercepts, except those that DNS waits for.
func (g *Graph) deriveWebhookEdges(live []*Node, definers map[definition][]*Node, plurals map[string]string) {
	g.putWebhooksAfterDNS(live)
	addOns := filter(live, func(node *Node) bool { return !node.core && !g.leadsTo(node, sdk.ClusterDNS) })
	for _, owner := range live {
		for _, webhook := range webhooksOf(owner) {
			service := webhook.Object("clientConfig", "service")
			backend := owner
			owners := definers[definition{"service", service.String("namespace") + "/" + service.String("name")}]
			if len(owners) > 0 {
				backend = owners[0]
			}
			for _, node := range addOns {
				if i := slices.IndexFunc(node.Objects, func(o sdk.Object) bool { return intercepts(webhook, o, plurals) }); i >= 0 {
					reason := fmt.Sprintf("webhook %s intercepts %s", webhook.String("name"), node.Objects[i].Ref())
					g.derive(node, Edge{On: backend.Name, Reason: reason, OrderOnly: true})
				}
			}
		}
	}
}

// putWebhooksAfterDNS delays the webhooks that see Kubernetes' own objects. Until
// Services work, each write of a controller would fail, or wait out their timeout.
func (g *Graph) putWebhooksAfterDNS(live []*Node) {
	for _, owner := range live {
		webhooks := webhooksOf(owner)
		if i := slices.IndexFunc(webhooks, interceptsBuiltIns); i >= 0 && !owner.core && !owner.mayBringNetwork {
			for _, dns := range g.Providers(sdk.ClusterDNS) {
				reason := fmt.Sprintf("webhook %s would slow down the cluster's own start", webhooks[i].String("name"))
				g.derive(owner, Edge{On: dns.Name, Reason: reason, OrderOnly: true})
			}
		}
	}
}

func interceptsBuiltIns(webhook sdk.Object) bool {
	return slices.ContainsFunc(webhook.Objects("rules"), func(rule sdk.Object) bool {
		return slices.ContainsFunc(rule.Strings("apiGroups"), func(group string) bool {
			return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
		})
	})
}

func webhooksOf(node *Node) []sdk.Object {
	var webhooks []sdk.Object
	for _, object := range node.Objects {
		if groupOf(object) == "admissionregistration.k8s.io" {
			webhooks = append(webhooks, object.Objects("webhooks")...)
		}
	}
	return webhooks
}

// intercepts ignores rules for every API group: such a webhook would come
// before everything, and delaying a boot for it is worse than retrying.
func intercepts(webhook, object sdk.Object, plurals map[string]string) bool {
	if !selects(webhook.Object("objectSelector"), object.Object("metadata", "labels"), "") {
		return false
	}
	// Of a namespace's labels, only the one with its name is known here.
	const nameLabel = "kubernetes.io/metadata.name"
	if namespace := object.Ref().Namespace; namespace != "" &&
		!selects(webhook.Object("namespaceSelector"), sdk.Object{nameLabel: namespace}, nameLabel) {
		return false
	}
	group, resource := groupOf(object), resourceOf(object, plurals)
	return slices.ContainsFunc(webhook.Objects("rules"), func(rule sdk.Object) bool {
		resources := []string{resource}
		if group != "" { // all of the core group is as good as everything
			resources = append(resources, "*", "*/*")
		}
		return slices.Contains(rule.Strings("apiGroups"), group) &&
			containsAny(rule.Strings("resources"), resources...) &&
			containsAny(rule.Strings("operations"), "*", "CREATE", "UPDATE")
	})
}

// selects evaluates a label selector, on all keys or only on the given one.
func selects(selector, labels sdk.Object, onlyKey string) bool {
	for key := range selector.Object("matchLabels") {
		if (onlyKey == "" || key == onlyKey) && labels.String(key) != selector.String("matchLabels", key) {
			return false
		}
	}
	for _, expression := range selector.Objects("matchExpressions") {
		key := expression.String("key")
		_, exists := labels[key]
		in := exists && slices.Contains(expression.Strings("values"), labels.String(key))
		matches := map[string]bool{"In": in, "NotIn": !in, "Exists": exists, "DoesNotExist": !exists}
		if (onlyKey == "" || key == onlyKey) && !matches[expression.String("operator")] {
			return false
		}
	}
	return true
}

// resourceOf follows the API's convention where no CRD gives the plural.
func resourceOf(object sdk.Object, plurals map[string]string) string {
	if plural, ok := plurals[qualifiedKind(object)]; ok {
		return plural
	}
	switch kind := strings.ToLower(object.String("kind")); {
	case kind == "endpoints":
		return kind
	case strings.HasSuffix(kind, "s"):
		return kind + "es"
	case strings.HasSuffix(kind, "y"):
		return strings.TrimSuffix(kind, "y") + "ies"
	default:
		return kind + "s"
	}
}

func containsAny(list []string, wanted ...string) bool {
	return slices.ContainsFunc(wanted, func(w string) bool { return slices.Contains(list, w) })
}
