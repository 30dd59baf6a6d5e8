package manifests

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	// maxSent leaves room in the protocol's largest message for all but the objects.
	maxSent = int(manifest.MaxFolderSize) - 1<<19
	// longText is the length from which an outline has a text's digest in its place.
	longText = 1024
)

func sizeOf(objects []sdk.Object) (size int) {
	for _, object := range objects {
		data, _ := json.Marshal(object) // it came from JSON
		size += len(data)
	}
	return size
}

// fit keeps the description, which is one message, within its limit. Beyond that
// it contains outlines, and the host gets each folder's objects by a call of its own.
func fit(folders []folder) {
	// All are outlined or none, so that what two folders define alike stays alike.
	if totalSize(folders) <= maxSent && !folders[0].outlined {
		return
	}
	for i := range folders {
		if f := &folders[i]; f.size > maxSent {
			f.refuse("its objects take")
		} else if !f.outlined {
			f.outline()
		}
	}
	for totalSize(folders) > maxSent {
		largest := slices.MaxFunc(folders, func(a, b folder) int { return a.size - b.size })
		i := slices.IndexFunc(folders, func(f folder) bool { return f.size == largest.size })
		folders[i].refuse("it is the largest folder, and even without long texts the objects of all take")
	}
}

func totalSize(folders []folder) (size int) {
	for _, f := range folders {
		size += f.size
	}
	return size
}

func (f *folder) refuse(what string) {
	c := &f.component
	c.Invalid = fmt.Sprintf("%s: %s more than the limit of %s as JSON; leave some out",
		path.Join(sdk.ManifestsDir, f.name), what, manifest.MaxFolderSize)
	c.Objects, c.Render, f.size, f.outlined = nil, nil, 0, true
}

func (f *folder) outline() {
	c, whole := &f.component, f.component.Objects
	if f.outlined = true; len(whole) == 0 {
		return
	}
	if c.Render == nil {
		c.Render = func(context.Context, *sdk.Host) ([]sdk.Object, error) { return whole, nil }
	}
	c.Objects = slices.Clone(whole)
	for i, object := range whole {
		c.Objects[i] = outlineOf(object)
	}
	f.size = sizeOf(c.Objects)
}

// outlineOf leaves out the bulk of an object: a CRD's descriptions and a ConfigMap's files. What remains is
// valid, and changes whenever the object does.
func outlineOf(object sdk.Object) sdk.Object {
	switch object.String("kind") {
	case "CustomResourceDefinition":
		data, _ := json.Marshal(object) // it came from JSON
		object = object.Clone()
		dropDescriptions(object["spec"])
		object.Set(sdk.Fingerprint(data), "metadata", "annotations", "keelson.dev/outline-of")
	case "ConfigMap":
		object = object.Clone()
		for _, files := range []sdk.Object{object.Object("data"), object.Object("binaryData")} {
			for name := range files {
				if text := files.String(name); len(text) >= longText {
					files[name] = sdk.Fingerprint([]byte(text))
				}
			}
		}
	}
	return object
}

func dropDescriptions(value any) {
	switch value := value.(type) {
	case map[string]any:
		if _, isText := value["description"].(string); isText {
			delete(value, "description")
		}
		for _, child := range value {
			dropDescriptions(child)
		}
	case []any:
		for _, child := range value {
			dropDescriptions(child)
		}
	}
}
