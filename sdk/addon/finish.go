package addon

import (
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// VersionAnnotation on a workload names the release that it belongs to, since a board may give its image any
// tag.
const VersionAnnotation = "keelson.dev/addon-version"

// Finish returns a copy of the objects as they are to be applied: with the
// board's patches and images, and with no container that always pulls. Give it
// all the plugin's objects at once, since a patch that matches none of them is
// an [sdk.Problems]. It may be called from Render too.
func (r *Release) Finish(objects []sdk.Object) ([]sdk.Object, error) {
	objects, err := r.overrides.Apply(objects)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if manifest.PodSpec(object) != nil {
			object.Set(r.Version.String(), "metadata", "annotations", VersionAnnotation)
		}
		for _, container := range manifest.Containers(object) {
			policy := container.String("imagePullPolicy")
			if policy == "Always" || (policy == "" && floats(container.String("image"))) {
				container["imagePullPolicy"] = "IfNotPresent"
			}
		}
	}
	return objects, nil
}

// SplitImage splits an image into its repository and tag, and drops a digest.
func SplitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	if _, tag, tagged := strings.Cut(path.Base(image), ":"); tagged {
		return strings.TrimSuffix(image, ":"+tag), tag
	}
	return image, ""
}

// floats says whether an image has a tag such as "latest", which may mean another image tomorrow.
func floats(image string) bool {
	_, tag := SplitImage(image)
	name, _, _ := strings.Cut(tag, "-")
	return !strings.Contains(image, "@") &&
		slices.Contains([]string{"", "latest", "snapshot", "stable", "master", "main"}, name)
}

// PinTags replaces each floating tag, such as "latest", with this tag, in place. A variant is kept: with
// "v4.3.0", "snapshot-thick" becomes "v4.3.0-thick".
func PinTags(objects []sdk.Object, tag string) {
	for _, object := range objects {
		for _, container := range manifest.Containers(object) {
			if image := container.String("image"); floats(image) {
				repository, old := SplitImage(image)
				pinned := repository + ":" + tag
				if _, variant, ok := strings.Cut(old, "-"); ok {
					pinned += "-" + variant
				}
				container["image"] = pinned
			}
		}
	}
}

// Images lists, sorted and once each, the images of the objects' containers,
// those in variables named …_IMAGE and those after flags named --…-image.
func Images(objects []sdk.Object) []string {
	images := manifest.Images(objects)
	for _, object := range objects {
		for _, container := range manifest.Containers(object) {
			for _, variable := range container.Objects("env") {
				if value := variable.String("value"); value != "" && strings.HasSuffix(variable.String("name"), "_IMAGE") {
					images = append(images, value)
				}
			}
			words := slices.Concat(container.Strings("command"), container.Strings("args"))
			for i := 1; i < len(words); i++ {
				if flag := words[i-1]; strings.HasPrefix(flag, "--") && strings.HasSuffix(flag, "-image") {
					images = append(images, words[i])
				}
			}
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}
