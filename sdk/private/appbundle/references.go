package appbundle

import (
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
)

// multusPrefix is that of the annotation which attaches a pod to a network of the site.
const multusPrefix = "k8s.v1.cni.cncf.io"

// checkAffinity looks at a term of a pod's affinity. Anti-affinity works both ways, so one that selects other
// namespaces would keep their pods off the node.
func (g Grant) checkAffinity(app string, term sdk.Object) error {
	isOthers := func(namespace string) bool { return !slices.Contains(g.NamespacesOf(app), namespace) }
	if term["topologyKey"] != nil &&
		(term["namespaceSelector"] != nil || slices.ContainsFunc(term.Strings("namespaces"), isOthers)) {
		return errors.New("its pod's affinity selects other namespaces")
	}
	return nil
}

// checkDisk looks at the parts of a DataVolume. CDI clones what the DataVolume's maker may read, and that is Keelson.
func (g Grant) checkDisk(app string, parent sdk.Object) error {
	for _, source := range []string{"pvc", "snapshot", "sourceRef", "dataSourceRef"} {
		namespace := parent.String(source, "namespace")
		if namespace != "" && !slices.Contains(g.NamespacesOf(app), namespace) {
			return fmt.Errorf("its %s is in the namespace %s", source, namespace)
		}
	}
	for _, claim := range []string{"pvc", "storage"} {
		for _, field := range []string{"volumeName", "selector"} {
			if isSet(parent.Get(claim, field)) {
				return fmt.Errorf("it sets %s.%s", claim, field)
			}
		}
	}
	return nil
}

// checkNetwork looks at a virtual machine's network, which KubeVirt turns into the annotation.
func (g Grant) checkNetwork(network sdk.Object) error {
	if network.Object("multus") != nil && !slices.Contains(g.Annotations, multusPrefix) {
		return fmt.Errorf("it joins a Multus network, and %s is not among the key's annotations", multusPrefix)
	}
	return nil
}
