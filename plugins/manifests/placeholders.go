package manifests

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const placeholderStart = "${keelson."

// placeholder matches misspelt ones too, so that they are refused.
var placeholder = regexp.MustCompile(`\$\{keelson\.[^}\s]*\}?`)

// filler returns what a placeholder stands for: a string, an int64 or a bool.
type filler func(placeholder string, inSecret bool) (any, error)

// substitute returns the object, or if it has placeholders a copy with them filled. It works
// on parsed values and in one pass, so what is filled in is never read as YAML,
// nor as another placeholder.
func (s site) substitute(object sdk.Object, fill filler) (sdk.Object, error) {
	ref := object.Ref()
	fixed := fmt.Sprint(ref, ref.APIVersion, manifest.Images([]sdk.Object{object}))
	if strings.Contains(fixed, placeholderStart) {
		return nil, fmt.Errorf("%s: a kind, name, namespace or image cannot contain a placeholder; spell it out", ref)
	}
	w := walker{ref: ref, schemas: s.schemas, fill: fill, isSecret: ref.APIVersion == "v1" && ref.Kind == "Secret"}
	filled := object.Clone()
	w.value(nil, map[string]any(filled))
	if err := errors.Join(w.failures...); err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	if !w.found {
		return object, nil
	}
	return filled, nil
}

// checkExpansion keeps a confined app from filling the plugin's memory with many copies of a long default.
func (s site) checkExpansion(objects []sdk.Object) error {
	if !s.stored.confined() || len(s.spec.Values) == 0 {
		return nil
	}
	var size int64
	fill := s.filler(nil, &unfilled{})
	measure := func(match string, inSecret bool) (any, error) {
		value, _ := fill(match, inSecret)
		text, _ := value.(string)
		size += int64(len(text))
		return "", nil
	}
	for _, object := range objects {
		_, _ = s.substitute(object, measure) // filling it reports any mistake
	}
	if size > int64(manifest.MaxFolderSize) {
		return fmt.Errorf("its placeholders expand to more than the limit of %s; use fewer, or shorter values",
			manifest.MaxFolderSize)
	}
	return nil
}

type walker struct {
	ref      sdk.Ref
	schemas  schemas
	fill     filler
	isSecret bool
	found    bool
	failures []error
}

func (w *walker) value(path []string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if strings.Contains(key, placeholderStart) {
				w.fail(path, errors.New("a key cannot contain a placeholder; spell it out"))
			}
			value[key] = w.value(append(path, key), value[key])
		}
	case []any:
		for i := range value {
			value[i] = w.value(append(path, fmt.Sprint(i)), value[i])
		}
	case string:
		return w.text(path, value)
	}
	return value
}

func (w *walker) text(path []string, text string) any {
	inSecret := w.isSecret && (path[0] == "data" || path[0] == "stringData")
	if inSecret && path[0] == "data" {
		// A chart has encoded the placeholder by now.
		plain, err := base64.StdEncoding.DecodeString(text)
		if err == nil && strings.Contains(string(plain), placeholderStart) {
			text = string(plain)
		} else if !strings.Contains(text, placeholderStart) {
			return text
		}
		return base64.StdEncoding.EncodeToString([]byte(w.replace(path, text, inSecret)))
	}
	if text != "" && placeholder.FindString(text) == text && !w.schemas.wantsText(w.ref, path) {
		return w.one(path, text, inSecret)
	}
	return w.replace(path, text, inSecret)
}

func (w *walker) replace(path []string, text string, inSecret bool) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		return fmt.Sprint(w.one(path, match, inSecret))
	})
}

func (w *walker) one(path []string, match string, inSecret bool) any {
	w.found = true
	filled, err := w.fill(match, inSecret)
	if err != nil {
		w.fail(path, err)
	}
	return filled
}

func (w *walker) fail(path []string, err error) {
	w.failures = append(w.failures, fmt.Errorf("%s: %w", strings.Join(path, "."), err))
}
