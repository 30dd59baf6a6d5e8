package manifests

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"keelson.dev/keelson/sdk"
)

// valueSpec is a [values.NAME] table.
type valueSpec struct {
	Type    string  `toml:"type" enum:"text,integer,boolean" doc:"The type of the value. By default, text."`
	Default *string `toml:"default" doc:"The value, in quotes, if the site sets none. Without a default the site must set it."`
}

func (v valueSpec) parse(text string) (any, error) {
	switch v.Type {
	case "integer":
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, errors.New(`must be a whole number in quotes, such as "8080"`)
		}
		return number, nil
	case "boolean":
		if text != "true" && text != "false" {
			return nil, errors.New(`must be "true" or "false"`)
		}
		return text == "true", nil
	}
	return text, nil
}

// secretSpec is a [secrets.NAME] table.
type secretSpec struct {
	Length int `toml:"length" doc:"The number of characters, from 8 to 1024. By default, 32."`
}

const (
	minSecretLength     = 8
	defaultSecretLength = 32
	maxSecretLength     = 1024
)

var validPlaceholder = regexp.MustCompile(`^\$\{keelson\.(value|secret)\.([a-z0-9-]+)\}$`)

func (s spec) validateDeclarations(problems *sdk.Problems) {
	const badName = "must be named with lower-case letters, digits and dashes"
	for _, name := range slices.Sorted(maps.Keys(s.Values)) {
		if !validName.MatchString(name) {
			*problems = append(*problems, sdk.Problem{Path: []string{"values", name}, Message: badName})
		} else if value := s.Values[name]; value.Default != nil {
			if _, err := value.parse(*value.Default); err != nil {
				problems.Add("values."+name+".default", "%v", err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		if !validName.MatchString(name) {
			*problems = append(*problems, sdk.Problem{Path: []string{"secrets", name}, Message: badName})
		} else if length := s.Secrets[name].Length; length != 0 && (length < minSecretLength || length > maxSecretLength) {
			problems.Add("secrets."+name+".length", "must be from %d to %d", minSecretLength, maxSecretLength)
		}
	}
}

// site is one folder's declarations, and what the device's config sets of them.
type site struct {
	folder          string
	spec            spec
	values, secrets map[string]string
	schemas         schemas
	// stored is nil for the folder in the OS image.
	stored *storedVersion
}

func (s site) key(table, name string) string {
	return fmt.Sprintf("plugins.manifests.%s.%s.%s", table, s.folder, name)
}

func (s site) undeclared() []string {
	var keys []string
	for name := range s.values {
		if _, ok := s.spec.Values[name]; !ok {
			keys = append(keys, s.key("values", name))
		}
	}
	for name := range s.secrets {
		if _, ok := s.spec.Secrets[name]; !ok {
			keys = append(keys, s.key("secrets", name))
		}
	}
	return keys
}

// unfilled is what an object still lacks once the config has been read.
type unfilled struct {
	// unset lists keys of the config, and secrets the names of secrets.
	unset, secrets []string
}

// filler leaves in place, and notes, whatever it has nothing for.
func (s site) filler(secrets map[string]string, left *unfilled) filler {
	return func(match string, inSecret bool) (any, error) {
		parts := validPlaceholder.FindStringSubmatch(match)
		if parts == nil {
			return nil, errors.New("a placeholder must be ${keelson.value.NAME} or ${keelson.secret.NAME}")
		}
		name := parts[2]
		if parts[1] == "value" {
			return s.value(match, name, left)
		}
		if _, declared := s.spec.Secrets[name]; !declared {
			return nil, fmt.Errorf("%s is not declared; add [secrets.%s] to %s", match, name, specName)
		} else if !inSecret {
			return nil, fmt.Errorf("%s may be used only in a Secret's data; put it in a Secret and refer to that", match)
		}
		left.secrets = append(left.secrets, name)
		if secret, known := secrets[name]; known {
			return secret, nil
		}
		return match, nil
	}
}

func (s site) value(match, name string, left *unfilled) (any, error) {
	declared, ok := s.spec.Values[name]
	if !ok {
		return nil, fmt.Errorf("%s is not declared; add [values.%s] to %s", match, name, specName)
	}
	text, set := s.values[name]
	if !set && declared.Default == nil {
		left.unset = append(left.unset, s.key("values", name))
		return match, nil
	} else if !set {
		text = *declared.Default
	}
	value, err := declared.parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", s.key("values", name), err)
	}
	return value, nil
}
