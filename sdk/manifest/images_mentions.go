package manifest

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Mention is a likely image outside a pod spec, which an operator may run.
type Mention struct {
	// Image is the image's name.
	Image string
	// Object is the object that mentions it.
	Object sdk.Ref
	// Field is the path to it, and then the variable or the flag, if it has one.
	Field string
	// Pulled says why a node that has the image would ask a registry all the same, if it would.
	Pulled string
	// split says that the image is spelt in several fields.
	split bool
}

// Mentions finds the likely images in custom resources, flags, variables and
// ConfigMaps, by their form and by what they are called. It leaves out those
// that the same object's pod spec names.
func Mentions(objects []sdk.Object) []Mention {
	var mentions []Mention
	for _, object := range objects {
		if !mayNameImages(object) {
			continue
		}
		own := Images([]sdk.Object{object})
		editFields(object.Clone(), func(f field, text string) string {
			for _, m := range mentionsIn(f, text) {
				if m.Object = object.Ref(); !slices.Contains(own, m.Image) {
					mentions = append(mentions, m)
				}
			}
			return text
		})
	}
	return mentions
}

func mentionsIn(f field, text string) (mentions []Mention) {
	place := strings.Join(f.path, ".")
	if image := joinedImage(f, text); image != "" {
		return []Mention{{Image: image, Field: place, Pulled: whyPulled(f, text, image), split: true}}
	}
	for _, s := range imageSpans(text, f.label) {
		m := Mention{Image: text[s.start:s.end], Field: place}
		if f.label != f.key() && f.key() == "value" {
			m.Field += " (" + f.label + ")"
		} else if strings.HasPrefix(s.label, "-") {
			m.Field += " (" + s.label + ")"
		}
		m.Pulled = whyPulled(f, text, m.Image)
		mentions = append(mentions, m)
	}
	return mentions
}

// joinedImage reads an image in parts, as in image: {repository: a/b, tag: 1}
// or {repository: a, image: b, version: 1}, at the field with its last name.
func joinedImage(f field, text string) string {
	key, mapping := f.key(), f.mapping
	inImage := len(f.path) > 1 && callsItAnImage(f.path[len(f.path)-2])
	keys := []string{"image", "baseImage", "imageName"}
	if inImage || mapping["tag"] != nil && mapping["pullPolicy"] != nil {
		keys = append(keys, "name", "repository", "repo")
	}
	if at := slices.IndexFunc(keys, func(k string) bool { return mapping.String(k) != "" }); at < 0 || keys[at] != key {
		return ""
	}
	image := path.Join(mapping.String("registry"), text)
	if key != "repository" {
		image = path.Join(mapping.String("registry"), mapping.String("repository"), text)
	}
	if imageVersion.FindString(text) == "" {
		tag := cmp.Or(scalar(mapping["tag"]), scalar(mapping["imageTag"]), scalar(mapping["version"]))
		if digest := cmp.Or(mapping.String("digest"), tag); strings.HasPrefix(digest, "sha256:") {
			image += "@" + digest
		} else if tag != "" {
			image += ":" + tag
		}
	} else if parts := reference.FindStringSubmatch(text); parts == nil || parts[1] != "" {
		image = text // it is whole
	}
	if image == text && callsItAnImage(key) || !isLikelyImage(image, "imageName", "") {
		return ""
	}
	if image == text && imageVersion.FindString(text) != "" {
		return "" // one field has it all
	}
	return image
}

func scalar(value any) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

var pullPolicyLine = regexp.MustCompile(`(?i)pullPolicy["']?: *["']?(\w+)`)

func whyPulled(f field, text, image string) string {
	policy := cmp.Or(f.mapping.String("imagePullPolicy"), f.mapping.String("pullPolicy"))
	if line := pullPolicyLine.FindStringSubmatch(text); line != nil {
		policy = line[1]
	}
	if f.key() == "url" && strings.HasPrefix(text, dockerScheme) && f.mapping.String("pullMethod") != "node" {
		return "CDI's importer asks the registry itself; set pullMethod: node"
	}
	switch version := imageVersion.FindString(image); {
	case policy == "Always":
		return "its pull policy is Always; set IfNotPresent"
	case policy == "" && (version == "" || version == ":latest"):
		return "it names no version, so a node would ask a registry for the latest; give it a tag with replace_images"
	}
	return ""
}
