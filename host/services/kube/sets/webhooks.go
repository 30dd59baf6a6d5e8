package sets

import (
	"slices"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// webhook is an admission webhook of the set.
type webhook struct {
	sdk.Object
	owner *item
	// backends are the set's workloads behind its Service.
	backends []*item
}

func (p *plan) webhooks() []webhook {
	var hooks []webhook
	for _, it := range p.items {
		if kind := kindOf(it.ref); kind == validatingWebhooks || kind == mutatingWebhooks {
			for _, hook := range it.object.Objects("webhooks") {
				hooks = append(hooks, webhook{Object: hook, owner: it, backends: p.behind(hook.Object("clientConfig", "service"))})
			}
		}
	}
	return hooks
}

func (p *plan) behind(service sdk.Object) []*item {
	id := identity{kind: "Service", namespace: service.String("namespace"), name: service.String("name")}
	i := slices.IndexFunc(p.items, func(it *item) bool { return it.id() == id })
	if i < 0 {
		return nil
	}
	selector := p.items[i].object.Object("spec", "selector")
	var backends []*item
	for _, it := range p.items {
		if api.Group(it.ref.APIVersion) == "apps" && it.ref.Namespace == id.namespace && !it.annotated(sdk.SkipReadiness) &&
			selects(selector, it.object.Object("spec", "template", "metadata", "labels")) {
			backends = append(backends, it)
		}
	}
	return backends
}

func selects(selector, labels sdk.Object) bool {
	for key := range selector {
		if labels.Get(key) != selector.String(key) {
			return false
		}
	}
	return len(selector) > 0
}

func (w webhook) intercepts(group, resource string) bool {
	return slices.ContainsFunc(w.Objects("rules"), func(rule sdk.Object) bool {
		lists := func(field string, values ...string) bool {
			return slices.ContainsFunc(rule.Strings(field), func(listed string) bool {
				return listed == "*" || slices.Contains(values, listed)
			})
		}
		return lists("operations", "CREATE", "UPDATE") && lists("apiGroups", group) && lists("resources", resource, "*/*")
	})
}

func (w webhook) blocksPods() bool {
	return w.String("failurePolicy") != "Ignore" && (w.intercepts("", "pods") || w.intercepts("apps", "replicasets"))
}

func (w webhook) watchesGroup(group string) bool {
	return slices.ContainsFunc(w.Objects("rules"), func(rule sdk.Object) bool {
		return slices.Contains(rule.Strings("apiGroups"), group) || slices.Contains(rule.Strings("apiGroups"), "*")
	})
}

// late reports whether only something that comes after the set can make the webhook answer.
func (w webhook) late() bool {
	untrusted := w.Get("clientConfig", "service") != nil && w.Get("clientConfig", "caBundle") == nil
	return untrusted && (len(w.backends) == 0 || w.owner.annotated(manifest.LateWebhookAnnotation))
}
