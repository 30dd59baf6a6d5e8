package manifest

import (
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
)

// Overrides lets a board adjust upstream manifests without forking them. Embed
// it in a plugin's config.
type Overrides struct {
	// ReplaceImages maps an image's name, with or without its tag, to the image to use instead.
	ReplaceImages map[string]string `toml:"replace_images" doc:"Images to use in place of the manifests' own, by the old name with or without its tag."`
	// Patches are made in order.
	Patches []Edit `toml:"patches" doc:"Changes to the manifests' objects, made in order."`
}

// Apply returns a copy of the objects, first patched and then with images replaced.
func (o Overrides) Apply(objects []sdk.Object) ([]sdk.Object, error) {
	objects, err := Patch(objects, o.Patches)
	if err != nil {
		return nil, err
	}
	return ReplaceImages(objects, o.ReplaceImages)
}

// Target picks one of a set's objects.
type Target struct {
	// Kind must be set.
	Kind string `toml:"kind" doc:"The object's kind."`
	// Namespace is needed only to tell two objects apart.
	Namespace string `toml:"namespace" doc:"The object's namespace; needed only to tell two objects apart."`
	// Name must be set.
	Name string `toml:"name" doc:"The object's name."`
}

// Find returns the index of the object. The error matches [sdk.ErrNotFound] if there is none.
func (t Target) Find(objects []sdk.Object) (int, error) {
	if t.Kind == "" || t.Name == "" {
		return 0, errors.New("kind and name must both be set")
	}
	wanted := sdk.Ref{Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
	found, others := -1, []string(nil)
	for i, object := range objects {
		ref := object.Ref()
		if ref.APIVersion = ""; t.Namespace == "" {
			ref.Namespace = ""
		}
		switch {
		case ref != wanted:
			others = append(others, ref.String())
		case found >= 0:
			return 0, fmt.Errorf("both %s and %s match; set namespace", objects[found].Ref(), object.Ref())
		default:
			found = i
		}
	}
	if found < 0 {
		err := fmt.Errorf("the manifests have no %s%s", wanted, didYouMean(wanted.String(), others))
		return 0, errkind.Mark(err, sdk.ErrNotFound)
	}
	return found, nil
}

// Edit is a change to one object, as a board's config spells it.
//
// Merge is a JSON merge patch, except that a list whose items all have a name
// merges by name. TOML has no null, so a table with "$patch" = "delete" deletes
// the key, named item or object that it stands for, and one with
// "$patch" = "replace" replaces it instead of merging.
type Edit struct {
	Target
	// Merge has the fields to lay over the object.
	Merge sdk.Object `toml:"merge" doc:"Fields to merge into the object. Lists of named items merge by name."`
}

// Patch returns a copy of the objects with the edits made, in order. An edit
// that cannot be made is an [sdk.Problems] under "patches".
func Patch(objects []sdk.Object, edits []Edit) ([]sdk.Object, error) {
	objects = cloneAll(objects)
	var problems sdk.Problems
	for i, edit := range edits {
		index, err := edit.Find(objects)
		if err == nil {
			objects[index], err = edit.apply(objects[index])
		}
		if err != nil {
			problems.Add(fmt.Sprintf("patches.%d", i), "%v", err)
		} else if objects[index] == nil {
			objects = slices.Delete(objects, index, index+1)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return objects, nil
}

// apply returns nil for an object that is deleted, and the original with an error.
func (e Edit) apply(original sdk.Object) (sdk.Object, error) {
	if len(e.Merge) == 0 {
		return original, errors.New("merge is missing, so the patch changes nothing")
	}
	merged, err := mergeTable(original.Clone(), e.Merge.Clone())
	if err != nil {
		return original, err
	}
	if merged == nil {
		return nil, nil
	}
	patched := sdk.Object(merged)
	if ref := patched.Ref(); ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		return original, errors.New("the patch leaves the object without its apiVersion, kind or name")
	}
	var names []string
	for _, container := range Containers(original) {
		names = append(names, container.String("name"))
	}
	for _, container := range Containers(patched) {
		if name := container.String("name"); container.String("image") == "" && !slices.Contains(names, name) {
			return original, fmt.Errorf("%s has no container %q, and a new one needs an image%s",
				original.Ref(), name, didYouMean(name, names))
		}
	}
	return patched, nil
}
