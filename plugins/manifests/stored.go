package manifests

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// storedVersion is a version in the node's store: a bundle's, or an earlier OS image's.
// Its methods change nothing if it is nil, as for the folder in the running image.
type storedVersion struct {
	*history.Version
	images []appbundle.Image
	// inImage is the component.toml of the OS image's copy. Without a copy it is zero, and so not required.
	inImage spec
}

func (s *storedVersion) confined() bool { return s != nil && s.Confined() }

// limit leaves it to the OS image what waits for a confined app, and what that needs of the OS.
func (s *storedVersion) limit(own spec) spec {
	if s.confined() {
		image := s.inImage
		own.Required, own.Provides, own.Before = image.Required, image.Provides, image.Before
		own.Modules, own.Services, own.Requires = image.Modules, image.Services, image.Requires
	}
	return own
}

// checkSpec refuses what limit would take away, so that no install silently does less than it says.
func (s *storedVersion) checkSpec(own spec) error {
	limited := s.limit(own)
	for _, list := range []struct {
		key          string
		asked, given []string
	}{
		{"provides", own.Provides, limited.Provides}, {"before", own.Before, limited.Before},
		{"modules", own.Modules, limited.Modules}, {"services", own.Services, limited.Services},
	} {
		for _, name := range list.asked {
			if !slices.Contains(list.given, name) {
				return fmt.Errorf("its %s has %q under %s, which its key does not allow; "+
					"take that out, or ship it in an OS release first", specName, name, list.key)
			}
		}
	}
	return nil
}

// check runs on every description, since the site's values are part of the objects.
func (s *storedVersion) check(name string, components []sdk.Component) error {
	if !s.confined() {
		return nil
	}
	return s.Grant.Check(name, components)
}

// fence has the API server hold a confined app's namespaces to Pod Security's baseline. Without a level of their own,
// the host would open them to any pod, as it does an add-on's.
func (s *storedVersion) fence(name string, stages []stage) {
	if !s.confined() {
		return
	}
	for _, own := range s.Grant.NamespacesOf(name) {
		ref, used := podsecurity.NamespaceRef(own), false
		namespace := sdk.Object{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": map[string]any{"name": own}}
		for i := range stages {
			stages[i].objects = slices.DeleteFunc(stages[i].objects, func(object sdk.Object) bool {
				found := object.Ref()
				defines := found.APIVersion == ref.APIVersion && found.Kind == ref.Kind && found.Name == own
				if used = used || defines || found.Namespace == own; defines {
					namespace = object
				}
				return defines
			})
		}
		if !used {
			continue
		}
		delete(namespace.Object("metadata", "annotations"), sdk.CreateOnly)
		if namespace.String("metadata", "labels", podsecurity.EnforceLabel) == "" {
			namespace.Set(podsecurity.Baseline, "metadata", "labels", podsecurity.EnforceLabel)
		}
		stages[0].objects = slices.Insert(stages[0].objects, 0, namespace)
	}
}

// pinned adds its digest to a reference to one of the version's own images.
func (s *storedVersion) pinned(reference string) string {
	if reference == "" || strings.Contains(reference, "@") {
		return reference
	}
	name := appbundle.FullName(reference)
	if at := slices.IndexFunc(s.images, func(image appbundle.Image) bool { return image.Name == name }); at >= 0 {
		return reference + "@" + s.images[at].Digest()
	}
	return reference
}

// pin has pods name their images by digest. So a tag that two versions or two apps share means each one's own image,
// and a confined app needs no tag on the node, with which it could replace another's image.
func (s *storedVersion) pin(objects []sdk.Object) {
	if s == nil {
		return
	}
	for _, object := range objects {
		if s.confined() {
			s.pinBelow(object.Object("spec")) // in a virtual machine or a DataVolume too
		} else {
			s.pinBelow(manifest.PodSpec(object))
		}
	}
}

func (s *storedVersion) pinBelow(parent sdk.Object) {
	const scheme = "docker://"
	for key, value := range parent {
		text, isText := value.(string)
		switch {
		case isText && (key == "image" || key == "reference"):
			parent[key] = s.pinned(text)
		case key == "url" && strings.HasPrefix(text, scheme):
			parent[key] = scheme + s.pinned(text[len(scheme):])
		}
		for _, child := range append(parent.Objects(key), parent.Object(key)) {
			s.pinBelow(child)
		}
	}
}

// awaited returns the images to import first besides those of pod specs, given those that component.toml lists.
func (s *storedVersion) awaited(listed []string) []string {
	if s == nil {
		return listed
	}
	for i, reference := range listed {
		if s.confined() {
			listed[i] = s.pinned(reference)
		}
	}
	for _, image := range s.images {
		listed = append(listed, image.DigestName())
	}
	return listed
}
