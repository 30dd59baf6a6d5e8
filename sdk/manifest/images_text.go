package manifest

import (
	"regexp"
	"strings"
)

const dockerScheme = "docker://"

var (
	// word ends at what separates values in flags, lists, YAML, JSON and shell.
	word = regexp.MustCompile("[^\\s\"'`,;=(){}\\[\\]\\\\]+")
	// reference is the grammar of an image's name. Its groups are the registry, the path, the tag and the digest.
	reference = regexp.MustCompile(`^(?:((?:[\w-]+\.)+[\w-]+(?::\d+)?|[\w-]+:\d+|localhost)/)?` +
		`([a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)(?::(\w[\w.-]*))?(?:@(sha\d+:[0-9a-f]+))?$`)
	// assignment is what stands between a label and its value.
	assignment = regexp.MustCompile(`^["'\\]*(:?[ \t]*|=)["'\\]*$`)
	imageLabel = regexp.MustCompile(`(?i)(image|(^|[_-])img)[_-]?(s|name|ref|reference|ur[il]|repo|repository)?$|` +
		`^(related_)?image_`)
	// imageSetting is a label that starts like an image's and is none.
	imageSetting = regexp.MustCompile(`(?i)^image_(pull|registry|prefix|path|dir|type|format)`)
	knownHost    = regexp.MustCompile(`^(docker|quay)\.io$|cr\.|registry|\.pkg\.dev$`)
	versionTag   = regexp.MustCompile(`^(v\d|\d+\.\d|latest$)`)
	// notAnImage has what else is called an image: a switch, a number, a picture or a disk's file.
	notAnImage = regexp.MustCompile(`^(true|false|null|none|yes|no|on|off|[\d.:/]+)$|` +
		`\.(png|jpe?g|gif|svg|ico|webp|iso|img|qcow2|raw|gz|xz)$`)
)

// span is where a text names an image.
type span struct {
	start, end int
	label      string
}

// imageSpans finds the words of a text that are likely to be images.
func imageSpans(text, label string) (spans []span) {
	before, beforeEnd := "", 0
	words := word.FindAllStringIndex(text, -1)
	for _, at := range words {
		s, found := span{start: at[0], end: at[1]}, text[at[0]:at[1]]
		if found == ":" { // after a key in quotes
			continue
		}
		switch gap := text[beforeEnd:s.start]; {
		case len(words) == 1 || s.start == 0 && strings.HasSuffix(found, ":$"):
			s.label = label
		case gap == "," && len(spans) > 0 && spans[len(spans)-1].end == beforeEnd:
			s.label = spans[len(spans)-1].label
		case assignment.MatchString(gap) && (strings.ContainsAny(gap, "=:") || isKeyOrFlag(before)):
			s.label = strings.TrimSuffix(before, ":")
		}
		// Helm's values give an image as a mapping.
		if s.label == "repository" && strings.Contains(text[max(0, s.start-100):s.start], "image") {
			s.label = "imageRepository"
		}
		before, beforeEnd = found, s.end
		// Of "app:${TAG}" and "app:{{ .Tag }}", the repository is known.
		if name, _, cut := strings.Cut(found, ":$"); cut {
			s.end = s.start + len(name)
		} else if strings.HasSuffix(found, ":") && strings.HasPrefix(text[s.end:], "{{") {
			s.end--
		}
		if strings.HasPrefix(text[s.start:s.end], dockerScheme) {
			s.start, s.label = s.start+len(dockerScheme), "image"
		}
		if isLikelyImage(text[s.start:s.end], s.label, label) {
			spans = append(spans, s)
		}
	}
	return spans
}

func isKeyOrFlag(word string) bool {
	return strings.HasSuffix(word, ":") || strings.HasPrefix(word, "-")
}

func callsItAnImage(label string) bool {
	return imageLabel.MatchString(label) && !imageSetting.MatchString(label)
}

// isLikelyImage is strict about a word's form unless its label calls it an image. With no
// such label, "redis:6379" is a host, and "example.com/gpu:NoSchedule" a taint.
func isLikelyImage(word, label, textLabel string) bool {
	if label != "image" && !strings.ContainsAny(word, ":/") {
		return false
	}
	parts := reference.FindStringSubmatch(word)
	if parts == nil || notAnImage.MatchString(word) {
		return false
	}
	host, path, tag, digest := parts[1], parts[2], parts[3], parts[4]
	switch {
	case digest != "":
		return true
	case path == "sha256":
		return false
	case callsItAnImage(label):
		return true
	case tag == "":
		return false
	case callsItAnImage(textLabel):
		return true
	case host != "":
		return knownHost.MatchString(host) || versionTag.MatchString(tag) || strings.ContainsAny(tag, "0123456789")
	}
	return strings.Contains(path, "/") && versionTag.MatchString(tag)
}
