package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// secrecy says whether a value may be shown.
type secrecy int

const (
	public secrecy = iota
	// possiblySecret values are hidden because nothing says that they are harmless.
	possiblySecret
	secret
)

const secretWords = `passw|passphrase|secret|token|credential|(api|access|private)[-_]?key`

// A schema cannot mark the secrets in what is passed on to another program, such
// as a flag or a patch, so these are guessed.
var (
	secretKey     = regexp.MustCompile(`(?i)` + secretWords + `|^auth(orization)?$`)
	secretInText  = regexp.MustCompile(`(?i)` + secretWords + `|authorization|\b(string|binary)?data"?\s*:`)
	passwordInURL = regexp.MustCompile(`://[^/\s]*:[^/\s]*@`)
	// ordinary text is a name, a path or an address, which a log is no use without.
	ordinary = regexp.MustCompile(`^([A-Za-z._/-]*|/\S*|[\d.:/]*)$`)
)

func (s schema) isSecret() bool { return s["writeOnly"] == true }

func (s schema) isFreeForm() bool {
	return s["type"] == nil && s["properties"] == nil && s["$ref"] == nil
}

func secrecyOf(path []string, value any, described schema) secrecy {
	text, isText := value.(string)
	switch {
	case described.isSecret(), looksSecret(path, value):
		return secret
	case described == nil, described["$ref"] != nil, isText && described.isFreeForm():
		return possiblySecret
	case (strings.ContainsAny(text, "{\n") || strings.Contains(text, ": ")) && secretInText.MatchString(text):
		return possiblySecret // a document, such as a patch in YAML
	}
	return public
}

func looksSecret(path []string, value any) bool {
	if _, isSwitch := value.(bool); isSwitch {
		return false
	}
	// A plugin may be named "data", and a table "data" contains a Secret's or a ConfigMap's content.
	tables := path[min(2, len(path)-1) : len(path)-1]
	text, _ := value.(string)
	return secretKey.MatchString(path[len(path)-1]) || passwordInURL.MatchString(text) ||
		slices.Contains(tables, "data") || slices.Contains(tables, "stringData") || slices.Contains(tables, "binaryData")
}

// noteSecrets notes the texts in a hidden value.
func (l *lister) noteSecrets(path []string, value any, kind secrecy) {
	if looksSecret(path, value) {
		kind = secret
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			l.noteSecrets(path, element, kind)
		}
	case map[string]any:
		for key, member := range value {
			l.noteSecrets(append(slices.Clip(path), key), member, kind)
		}
	default:
		text := fmt.Sprint(value)
		if kind == secret || !ordinary.MatchString(text) {
			l.secrets = append(l.secrets, text)
		}
		if address, err := url.Parse(text); err == nil {
			if password, has := address.User.Password(); has {
				l.secrets = append(l.secrets, password)
			}
		}
	}
}
