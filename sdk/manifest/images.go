package manifest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/settings"
)

// PodSpec returns the spec of the pods that an object runs, or nil if it runs
// none. It shares memory with the object.
func PodSpec(object sdk.Object) sdk.Object {
	path := []string{"spec", "template", "spec"}
	switch object.String("kind") {
	case "Pod":
		path = []string{"spec"}
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	if spec := object.Object(path...); spec.Get("containers") != nil {
		return spec
	}
	return nil
}

// Containers returns an object's init containers and containers. They share memory with it.
func Containers(object sdk.Object) []sdk.Object {
	spec := PodSpec(object)
	return slices.Concat(spec.Objects("initContainers"), spec.Objects("containers"))
}

// Images lists the images that the objects' pod specs name, sorted and once each.
func Images(objects []sdk.Object) []string {
	var images []string
	for _, object := range objects {
		editPodImages(object, func(image string) string {
			images = append(images, image)
			return image
		})
	}
	slices.Sort(images)
	return slices.Compact(images)
}

func editPodImages(object sdk.Object, edit func(string) string) {
	for _, container := range Containers(object) {
		editText(container, "image", edit)
	}
	for _, volume := range PodSpec(object).Objects("volumes") {
		editText(volume.Object("image"), "reference", edit)
	}
}

// editText writes only a change, so that looking is safe beside other readers.
func editText(holder sdk.Object, key string, edit func(string) string) {
	if text := holder.String(key); text != "" {
		if edited := edit(text); edited != text {
			holder[key] = edited
		}
	}
}

// ReplaceImages returns a copy of the objects with other images. A key of
// replacements is an image as the manifest spells it, with or without its tag.
//
// Operators keep images outside pod specs too, so it also replaces one that is
// the whole of a container's variable or argument or of a ConfigMap's value, or that follows
// "image:" in such a value. A key that matches nothing is an [sdk.Problems]
// under "replace_images".
func ReplaceImages(objects []sdk.Object, replacements map[string]string) ([]sdk.Object, error) {
	r := replacer{replacements: replacements, used: map[string]bool{}}
	known := Images(objects)
	objects = cloneAll(objects)
	for _, object := range objects {
		editPodImages(object, r.image)
		for _, container := range Containers(object) {
			for _, variable := range container.Objects("env") {
				editText(variable, "value", r.text)
			}
			r.arguments(container)
		}
		if data := object.Object("data"); object.String("kind") == "ConfigMap" {
			for key := range data {
				editText(data, key, r.text)
			}
		}
	}
	if err := r.problems(known).Err(); err != nil {
		return nil, err
	}
	return objects, nil
}

type replacer struct {
	replacements map[string]string
	used         map[string]bool
}

var (
	imageVersion = regexp.MustCompile(`(:[\w.-]+)?(@\w+:\w+)?$`)
	imageLine    = regexp.MustCompile(`(?m)^([ \t-]*"?image"?:[ \t]*["']?)([^\s"',]+)`)
	imageName    = regexp.MustCompile(`^\w[\w.:/@-]*$`)
)

func (r replacer) image(image string) string {
	for _, key := range []string{image, imageVersion.ReplaceAllString(image, "")} {
		if replacement, ok := r.replacements[key]; ok {
			r.used[key] = true
			return replacement
		}
	}
	return image
}

func (r replacer) text(text string) string {
	// With no slash, "redis" or "redis:6379" is more likely a host than an image.
	if imageName.MatchString(text) && strings.Contains(text, "/") {
		return r.image(text)
	}
	return imageLine.ReplaceAllStringFunc(text, func(line string) string {
		parts := imageLine.FindStringSubmatch(line)
		return parts[1] + r.image(parts[2])
	})
}

// arguments takes a clone, whose lists are all []any.
func (r replacer) arguments(container sdk.Object) {
	for _, key := range []string{"command", "args"} {
		words, _ := container[key].([]any)
		for i, word := range words {
			if text, ok := word.(string); ok && imageName.MatchString(text) {
				words[i] = r.text(text)
			}
		}
	}
}

func (r replacer) problems(known []string) sdk.Problems {
	for _, image := range slices.Clone(known) {
		known = append(known, imageVersion.ReplaceAllString(image, ""))
	}
	var problems sdk.Problems
	for _, key := range slices.Sorted(maps.Keys(r.replacements)) {
		path := []string{"replace_images", key}
		if !imageName.MatchString(r.replacements[key]) {
			problems = append(problems, sdk.Problem{Path: path, Message: fmt.Sprintf("%q is not the name of an image", r.replacements[key])})
		} else if !r.used[key] {
			problems = append(problems, sdk.Problem{Path: path, Message: "no manifest names this image" + didYouMean(key, known)})
		}
	}
	return problems
}

func didYouMean(name string, candidates []string) string {
	if nearest := settings.Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// cloneAll keeps nil and empty apart, because only the latter prunes.
func cloneAll(objects []sdk.Object) []sdk.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i] = object.Clone()
	}
	return objects
}
