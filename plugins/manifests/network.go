package manifests

import (
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// orderAfterNetwork has pods wait for the pod network, so that their time limits
// do not run out on it. It leaves out what the network itself may be waiting for.
func orderAfterNetwork(folders []folder) []sdk.Component {
	early := aheadOfNetwork(folders)
	var components []sdk.Component
	for i, f := range folders {
		wait := !early[i] && slices.ContainsFunc(f.component.Objects, usesPodNetwork)
		if f.waitForNetwork != nil {
			wait = *f.waitForNetwork
		}
		if c := &f.component; wait && c.Invalid == "" && !slices.Contains(slices.Concat(c.Needs, c.After), sdk.PodNetwork) {
			c.After = append(c.After, sdk.PodNetwork)
		}
		components = append(components, f.component)
	}
	return components
}

// aheadOfNetwork marks the folders that bring the network, and all that they wait for.
func aheadOfNetwork(folders []folder) []bool {
	early := make([]bool, len(folders))
	var mark func(index int)
	mark = func(index int) {
		early[index] = true
		for i, other := range folders {
			if !early[i] && waitsFor(folders[index].component, other.component) {
				mark(i)
			}
		}
	}
	for i, f := range folders {
		c := f.component
		if slices.Contains(slices.Concat(c.Provides, c.Before), sdk.PodNetwork) ||
			slices.ContainsFunc(c.Objects, installsCNI) {
			mark(i)
		}
	}
	return early
}

func waitsFor(later, earlier sdk.Component) bool {
	return namesAny(slices.Concat(later.Needs, later.After), earlier) || namesAny(earlier.Before, later) ||
		slices.ContainsFunc(earlier.Objects, func(defined sdk.Object) bool { return usedBy(defined, later.Objects) })
}

// usedBy says whether an object is a namespace, a service account or a CRD that others cannot do without.
func usedBy(defined sdk.Object, objects []sdk.Object) bool {
	ref := defined.Ref()
	return slices.ContainsFunc(objects, func(object sdk.Object) bool {
		switch ref.Kind {
		case "Namespace":
			return object.Ref().Namespace == ref.Name
		case "ServiceAccount":
			return object.Ref().Namespace == ref.Namespace &&
				manifest.PodSpec(object).String("serviceAccountName") == ref.Name
		case "CustomResourceDefinition":
			return strings.HasPrefix(object.String("apiVersion"), defined.String("spec", "group")+"/")
		}
		return false
	})
}

func namesAny(names []string, c sdk.Component) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name == c.Name || slices.Contains(c.Provides, name)
	})
}

func usesPodNetwork(object sdk.Object) bool {
	spec := manifest.PodSpec(object)
	return spec != nil && !spec.Bool("hostNetwork")
}

// installsCNI recognises a network add-on that has no component.toml to say so.
func installsCNI(object sdk.Object) bool {
	spec := manifest.PodSpec(object)
	return spec.Bool("hostNetwork") && slices.ContainsFunc(spec.Objects("volumes"), func(volume sdk.Object) bool {
		return strings.Contains(volume.String("hostPath", "path"), "/cni/net.d")
	})
}
