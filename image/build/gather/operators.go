package gather

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// Folder is a folder of manifests, with all its stages.
type Folder struct {
	Name    string
	Objects []sdk.Object
	// Images are its components': those of the pod specs and of component.toml.
	Images []string
}

// Likely is an image that an operator may run, and that no component names.
type Likely struct {
	// Image is empty if only the operator knows it.
	Image string
	Place string
	// Problem says why carrying Image is not enough, and what is.
	Problem string
}

func (l Likely) is(name string) bool {
	normalised, _ := archive.Normalize(l.Image)
	return normalised == name
}

// String is for one with a problem.
func (l Likely) String() string {
	return fmt.Sprintf("%s, in %s: %s", cmp.Or(l.Image, "unknown"), l.Place, l.Problem)
}

// OperatorImages finds what the folders' pods may start besides their own images.
func OperatorImages(folders []Folder) (found []Likely) {
	var operators []operator
	for _, folder := range folders {
		o := operator{Folder: folder, mentions: manifest.Mentions(folder.Objects)}
		inPods := manifest.Images(folder.Objects)
		o.listed = slices.DeleteFunc(slices.Clone(folder.Images), func(image string) bool {
			return slices.Contains(inPods, image)
		})
		operators = append(operators, o)
	}
	for _, o := range operators {
		found = append(found, o.mentioned()...)
		for _, object := range o.Objects {
			if likely, ok := o.leftToOperator(object, operators); ok {
				found = append(found, likely)
			}
		}
	}
	return found
}

type operator struct {
	Folder
	mentions []manifest.Mention
	// listed are the images that only component.toml names.
	listed []string
}

func (o operator) mentioned() (found []Likely) {
	for _, m := range o.mentions {
		place := fmt.Sprintf("%s: %s: %s", o.Name, m.Object, m.Field)
		if _, err := archive.Normalize(m.Image); err == nil && (m.Pulled == "" || !o.settles(m.Image)) {
			found = append(found, Likely{Image: m.Image, Place: place, Problem: m.Pulled})
		}
	}
	return found
}

// settles reports whether the folder has said which image is meant by a name
// with no version, to which its operator may add one.
func (o operator) settles(image string) bool {
	repository, tag := addon.SplitImage(image)
	if tag != "" && tag != "latest" || strings.Contains(image, "@") {
		return false
	}
	wanted, _ := archive.Normalize(repository)
	return slices.ContainsFunc(o.listed, func(other string) bool {
		repository, _ := addon.SplitImage(other)
		name, _ := archive.Normalize(repository)
		return name == wanted
	})
}

// leftToOperator finds a custom resource whose CRD has a field for an image,
// and which leaves it out: the operator then runs one that is compiled into it.
func (o operator) leftToOperator(resource sdk.Object, all []operator) (Likely, bool) {
	ref := resource.Ref()
	if slices.ContainsFunc(o.mentions, func(m manifest.Mention) bool { return m.Object == ref }) {
		return Likely{}, false
	}
	for _, owner := range all {
		schema := kubeobject.Schemas(owner.Objects)[sdk.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind}]
		fields := schema.Object("properties", "spec", "properties")
		for _, key := range []string{"image", "imageName", "imagePath"} {
			if fields[key] == nil || key != "imagePath" && resource.Get("spec", key) != nil {
				continue
			}
			place := fmt.Sprintf("%s: %s: spec.%s", o.Name, ref, key)
			if image := fields.String(key, "default"); image != "" && key != "imagePath" {
				return Likely{Image: image, Place: place}, true
			}
			const problem = "the operator chooses the images, and no manifest names them; see its documentation"
			known := len(o.listed)+len(owner.listed) > 0 || owner.hasDefaultFor(ref.Kind)
			return Likely{Place: place, Problem: problem}, !known
		}
	}
	return Likely{}, false
}

// hasDefaultFor looks for a variable or flag such as DEFAULT_KAFKA_BRIDGE_IMAGE.
func (o operator) hasDefaultFor(kind string) bool {
	fold := strings.NewReplacer("_", "", "-", "")
	return slices.ContainsFunc(o.mentions, func(m manifest.Mention) bool {
		return strings.Contains(strings.ToLower(fold.Replace(m.Field)), strings.ToLower(kind)+"image")
	})
}
