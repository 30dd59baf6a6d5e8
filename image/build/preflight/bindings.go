package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"keelson.dev/keelson/sdk"
)

// account names a service account.
type account struct{ namespace, name string }

// checkBindings finds manifests that are meant for "kubectl apply -n NAME" and land elsewhere.
// The API server takes them, and their pods then run without their permissions.
func (ch *checker) checkBindings() (refusals []refusal) {
	// landed has, for each folder, the namespace of each of its accounts.
	defined, landed := map[account]bool{}, map[string]map[string]string{}
	for _, addon := range ch.board.Addons {
		if landed[addon.Dir] == nil {
			landed[addon.Dir] = map[string]string{}
		}
		for _, object := range addon.Objects {
			if ref := object.Ref(); ref.APIVersion == "v1" && ref.Kind == "ServiceAccount" {
				namespace := cmp.Or(ref.Namespace, "default")
				defined[account{namespace, ref.Name}], landed[addon.Dir][ref.Name] = true, namespace
			}
		}
	}
	folders := map[string][]document{}
	for a, addon := range ch.board.Addons {
		for o, object := range addon.Objects {
			for i, subject := range object.Objects("subjects") {
				bound, isAccount := boundAccount(object, subject)
				actual := landed[addon.Dir][bound.name]
				if !isAccount || defined[bound] || actual == "" || addon.Dir == "" {
					continue
				}
				if folders[addon.Dir] == nil {
					folders[addon.Dir] = readDocuments(ch.board.Root, addon.Dir)
				}
				if !slices.ContainsFunc(folders[addon.Dir], bound.writtenWithoutNamespace) {
					continue
				}
				refusals = append(refusals, refusal{a, o, fault{
					Path: []string{"subjects", strconv.Itoa(i), "namespace"},
					Message: fmt.Sprintf("no add-on has the ServiceAccount %s/%s, and this folder's lands in %s; "+
						"set namespace = %[1]q in the folder's component.toml, or patch this subject",
						bound.namespace, bound.name, actual),
				}})
			}
		}
	}
	return refusals
}

// boundAccount leaves out the account "default", which every namespace has.
func boundAccount(binding, subject sdk.Object) (bound account, found bool) {
	ref := binding.Ref()
	bound = account{subject.String("namespace"), subject.String("name")}
	if ref.Kind == "RoleBinding" {
		bound.namespace = cmp.Or(bound.namespace, ref.Namespace, "default")
	}
	return bound, ref.APIVersion == "rbac.authorization.k8s.io/v1" && subject.String("kind") == "ServiceAccount" &&
		bound.namespace != "" && bound.name != "default"
}

func (a account) writtenWithoutNamespace(d document) bool {
	return textAt(d.node, "kind") == "ServiceAccount" && textAt(d.node, "metadata", "name") == a.name &&
		textAt(d.node, "metadata", "namespace") == ""
}
