// Package manifest reads, adjusts and writes Kubernetes manifests.
//
// A file gives the objects that kubectl would read from it, whichever way an
// editor saved it, or an error that starts with "file:line:". Objects contain
// map[string]any, []any, string, bool, int64, float64 and nil.
package manifest

import (
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

// Parse reads YAML or JSON documents. It skips empty ones, expands lists and
// refuses an object that appears twice. Errors call the file by name.
func Parse(name string, data []byte) ([]sdk.Object, error) {
	var found set
	if err := found.parse(name, data); err != nil {
		return nil, err
	}
	return found.objects, nil
}

// MustParse is [Parse] for text that is compiled in. It panics on an error.
func MustParse(name string, data []byte) []sdk.Object {
	objects, err := Parse(name, data)
	if err != nil {
		panic("manifest: " + err.Error())
	}
	return objects
}

// position is a line of a file.
type position struct {
	file string
	line int
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p position) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", p, fmt.Sprintf(format, args...))
}

// set gathers the objects of one or more files.
type set struct {
	// objects is nil until a file has been read.
	objects []sdk.Object
	// seen is keyed by API group, since two versions of an object are one object.
	seen map[sdk.Ref]position
	used usage
}

func (s *set) parse(name string, data []byte) error {
	if s.objects == nil {
		s.objects, s.seen = []sdk.Object{}, map[sdk.Ref]position{}
	}
	if err := textfile.CheckSize(name, data, MaxFileSize); err != nil {
		return err
	}
	text, err := textfile.Decode(name, data)
	if err != nil {
		return err
	}
	s.used.read += len(text)
	return readDocuments(name, text, func(d document) error {
		if err := s.used.count(d.source, 0); err != nil {
			return err
		}
		value, err := d.value()
		if err != nil || value == nil {
			return err
		}
		return s.addDocument(d.source, value)
	})
}

func (s *set) addDocument(from source, value any) error {
	fields, ok := value.(map[string]any)
	if !ok {
		return from.at().errorf(`expected a Kubernetes object, with "apiVersion", "kind" and "metadata" at the top`)
	}
	object := sdk.Object(fields)
	if len(object) == 0 {
		return nil
	}
	if isList(object) {
		return s.addItems(from, object)
	}
	if err := checkObject(from, object); err != nil {
		return err
	}
	identity := identityOf(object)
	if first, twice := s.seen[identity]; twice {
		return from.at().errorf("%s is already defined at %s; remove one of them", identity, first)
	}
	s.seen[identity] = from.at()
	s.objects = append(s.objects, object)
	return nil
}

func identityOf(object sdk.Object) sdk.Ref {
	ref := object.Ref()
	ref.APIVersion = ref.APIVersion[:strings.Index(ref.APIVersion, "/")+1]
	return ref
}

// isList leaves out a custom resource whose kind merely ends in "List".
func isList(object sdk.Object) bool {
	_, hasItems := object["items"]
	return strings.HasSuffix(object.String("kind"), "List") && hasItems
}

func (s *set) addItems(from source, list sdk.Object) error {
	items, ok := list["items"].([]any)
	if !ok && list["items"] != nil {
		return from.field("items").at().errorf("the items of a %s must be a list", list.String("kind"))
	}
	from = from.field("items")
	for i, item := range items {
		// The API server leaves the kind out of a typed list's items.
		kind := strings.TrimSuffix(list.String("kind"), "List")
		if fields, ok := item.(map[string]any); ok && kind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"], fields["apiVersion"] = kind, list["apiVersion"]
		}
		if err := s.addDocument(from.item(i), item); err != nil {
			return err
		}
	}
	return nil
}
