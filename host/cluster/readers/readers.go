// Package readers gives workers, which have only their kubelet's credentials,
// the access that their Checks need.
package readers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/sets"
	"keelson.dev/keelson/sdk"
)

const (
	// setName is one that no component can have.
	setName  = "host.readers"
	roleName = "keelson:node-reader"
	rbac     = "rbac.authorization.k8s.io"
)

// Needs is what Checks read.
type Needs struct {
	// Sets names the components whose inventories, and their objects, are read.
	Sets []string
	// Objects are read by conditions.
	Objects []sdk.Ref
	Rules   []sdk.Rule
}

// Grant gives the group system:nodes the access, and no more.
func Grant(ctx context.Context, client *kube.Client, manager string, lease sdk.Ref, needs Needs) error {
	resources, inventories := resources{}, []string{}
	// The host's own look at readiness and at kinds that are not served yet.
	resources.add("", "nodes", "pods", "services")
	resources.add("storage.k8s.io", "storageclasses")
	resources.add("apiextensions.k8s.io", "customresourcedefinitions")
	resources.add("apiregistration.k8s.io", "apiservices")
	for _, rule := range needs.Rules {
		for _, group := range rule.APIGroups {
			resources.add(group, rule.Resources...)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(needs.Sets))) {
		inventory, err := client.Summary(ctx, name, sdk.ControlPlane)
		if err != nil {
			return err
		}
		needs.Objects = append(needs.Objects, inventory.Checked()...)
		inventories = append(inventories, sets.InventoryRef(name).Name)
	}
	for _, ref := range needs.Objects {
		resource, err := client.Resolve(ctx, ref)
		if err == nil {
			resources.add(resource.Group, resource.Resource)
		} else if !errors.Is(err, sdk.ErrNotFound) && !errors.Is(err, sdk.ErrPermanent) {
			return err
		}
	}
	set := kube.Set{Name: setName, Manager: manager, Objects: objects(resources, inventories, lease)}
	if status, err := client.CheckSet(ctx, set); err != nil || !status.Drifted {
		return err
	}
	return client.ApplySet(ctx, set)
}

// resources has the names of resources, by API group.
type resources map[string][]string

// add refuses whatever could reach a Secret, and subresources: to "get"
// pods/exec or nodes/proxy is to run commands.
func (r resources) add(group string, names ...string) {
	for _, name := range names {
		if group != "*" && !strings.Contains(name, "/") && (group != "" || (name != "secrets" && name != "*")) {
			r[group] = append(r[group], name)
		}
	}
}

func objects(readable resources, inventories []string, lease sdk.Ref) []sdk.Object {
	read := []string{"get", "list", "watch"}
	var rules []sdk.Object
	for _, group := range slices.Sorted(maps.Keys(readable)) {
		rules = append(rules, rule(group, slices.Compact(slices.Sorted(slices.Values(readable[group]))), read))
	}
	lock := disruption.EmptyLock()
	lock.Set("true", "metadata", "annotations", sdk.CreateOnly)
	named := []sdk.Object{
		rule("coordination.k8s.io", []string{"leases"}, read, lease.Name),
		rule("", []string{"configmaps"}, read, append(inventories, lock.Ref().Name)...),
		rule("", []string{"configmaps"}, []string{"patch"}, lock.Ref().Name),
	}
	return slices.Concat(granted("ClusterRole", "", rules), granted("Role", lease.Namespace, named), []sdk.Object{lock})
}

func rule(group string, resources, verbs []string, names ...string) sdk.Object {
	rule := sdk.Object{"apiGroups": []string{group}, "resources": resources, "verbs": verbs}
	if len(names) > 0 {
		rule["resourceNames"] = names
	}
	return rule
}

func granted(kind, namespace string, rules []sdk.Object) []sdk.Object {
	metadata := sdk.Object{"name": roleName, "namespace": namespace}
	return []sdk.Object{
		{"apiVersion": rbac + "/v1", "kind": kind, "metadata": metadata, "rules": rules},
		{
			"apiVersion": rbac + "/v1", "kind": kind + "Binding", "metadata": metadata,
			"roleRef":  sdk.Object{"apiGroup": rbac, "kind": kind, "name": roleName},
			"subjects": []sdk.Object{{"apiGroup": rbac, "kind": "Group", "name": "system:nodes"}},
		},
	}
}
