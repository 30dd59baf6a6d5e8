package manifest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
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

// Images lists the images that the objects' pod specs name, sorted and once
// each. [Mentions] finds those that are named elsewhere.
func Images(objects []sdk.Object) []string {
	var images []string
	for _, object := range objects {
		for _, container := range Containers(object) {
			images = append(images, container.String("image"))
		}
		for _, volume := range PodSpec(object).Objects("volumes") {
			images = append(images, volume.String("image", "reference"))
		}
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(image string) bool { return image == "" })
}

// ReplaceImages returns a copy of the objects with other images. A key of
// replacements is an image as the manifest spells it, with or without its tag.
//
// Operators keep images outside pod specs too, so it also replaces what
// [Mentions] finds, and one that is the whole of a container's variable or
// argument or of a ConfigMap's value. A key that matches nothing is an
// [sdk.Problems] under "replace_images".
func ReplaceImages(objects []sdk.Object, replacements map[string]string) ([]sdk.Object, error) {
	replaced := cloneAll(objects)
	if len(replacements) == 0 {
		return replaced, nil
	}
	r := replacer{replacements: replacements, used: map[string]bool{}}
	for _, object := range replaced {
		editFields(object, r.text)
	}
	if err := r.problems(objects).Err(); err != nil {
		return nil, err
	}
	return replaced, nil
}

type replacer struct {
	replacements map[string]string
	used         map[string]bool
}

var (
	imageVersion = regexp.MustCompile(`(:[\w.-]+)?(@\w+:\w+)?$`)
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

func (r replacer) text(f field, text string) string {
	if joinedImage(f, text) != "" {
		return text
	}
	isSetting := slices.ContainsFunc(f.path, func(key string) bool {
		return slices.Contains([]string{"env", "args", "command", "data"}, key)
	})
	// With no slash, "redis" or "redis:6379" is more likely a host than an image.
	if f.label == "image" || isSetting && imageName.MatchString(text) && strings.Contains(text, "/") {
		if replacement := r.image(text); replacement != text {
			return replacement
		}
	}
	for _, s := range slices.Backward(imageSpans(text, f.label)) {
		text = text[:s.start] + r.image(text[s.start:s.end]) + text[s.end:]
	}
	return text
}

func (r replacer) problems(objects []sdk.Object) sdk.Problems {
	var problems sdk.Problems
	for _, key := range slices.Sorted(maps.Keys(r.replacements)) {
		path := []string{"replace_images", key}
		if replacement := r.replacements[key]; !imageName.MatchString(replacement) {
			message := fmt.Sprintf("%q is not the name of an image", replacement)
			problems = append(problems, sdk.Problem{Path: path, Message: message})
		} else if !r.used[key] {
			problems = append(problems, sdk.Problem{Path: path, Message: whyUnused(key, objects)})
		}
	}
	return problems
}

func whyUnused(key string, objects []sdk.Object) string {
	known := Images(objects)
	for _, m := range Mentions(objects) {
		if m.split && (key == m.Image || key == imageVersion.ReplaceAllString(m.Image, "")) {
			return fmt.Sprintf("%s has this image in parts, at %s; change those with a patch", m.Object, m.Field)
		}
		known = append(known, m.Image)
	}
	for _, image := range slices.Clone(known) {
		known = append(known, imageVersion.ReplaceAllString(image, ""))
	}
	return "no manifest names this image" + didYouMean(key, known)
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
