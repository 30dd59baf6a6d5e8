package preflight

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

// placeholder is left in an object where only a site or a cluster has the value.
var placeholder = regexp.MustCompile(`\$\{keelson\.(?:value|secret)\.([a-z0-9-]+)\}`)

// sample is a field that contained a placeholder.
type sample struct {
	path []string
	// number is what the field contains, if the placeholder was all of it.
	number int
	// declared is then the value's type.
	declared string
}

type samples []sample

// withSamples returns a copy with a number for each placeholder, which passes
// for a name, a label's value and a quantity alike.
func withSamples(original sdk.Object, types map[string]string) (sdk.Object, samples) {
	object := original.Clone()
	var found samples
	var names []string
	number := func(name string) string {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		return strconv.Itoa(slices.Index(names, name) + 1)
	}
	eachText(nil, object, func(path []string, text string) {
		if path[0] == "data" && object.String("kind") == "Secret" {
			plain, _ := base64.StdEncoding.DecodeString(text) // the server refuses what is no base64
			if placeholder.Match(plain) {
				found = append(found, sample{path: path})
			}
		} else if match := placeholder.FindStringSubmatch(text); match != nil {
			s := sample{path: path}
			setAt(object, path, placeholder.ReplaceAllStringFunc(text, number))
			if match[0] == text {
				s.number, s.declared = slices.Index(names, text)+1, types[match[1]]
			}
			found = append(found, s)
		}
	})
	return object, found
}

// retype gives samples their declared types where the server asks for those, and
// reports whether any has changed. Where it asks for another, the fault says so.
func (all samples) retype(object sdk.Object, faults []fault) (changed bool) {
	for n, f := range faults {
		i := slices.IndexFunc(all, func(s sample) bool { return s.number > 0 && slices.Equal(s.path, f.Path) })
		if _, isText := valueAt(object, f.Path).(string); i < 0 || !isText {
			continue
		}
		var value any = int64(all[i].number)
		wanted := "integer"
		if strings.HasPrefix(f.Message, "expected boolean") {
			wanted, value = "boolean", true
		} else if !strings.HasPrefix(f.Message, "expected numeric") {
			continue
		}
		if all[i].declared == wanted {
			setAt(object, f.Path, value)
			changed = true
		} else {
			faults[n].Message = fmt.Sprintf("expected %s; declare the value with type = %[1]q", wanted)
		}
	}
	return changed
}

// explain reports whether a fault may be a sample's: it is in one, or in a rule about a field that contains one.
func (all samples) explain(f fault) bool {
	if strings.HasPrefix(f.Message, "unknown field") || strings.HasPrefix(f.Message, "expected ") ||
		strings.Contains(f.Message, ": Required value") {
		return false
	}
	return slices.ContainsFunc(all, func(s sample) bool {
		// The server has turned a Secret's stringData into data by the time that it looks.
		inSecret := s.path[0] == "stringData" && strings.HasPrefix(f.Message, "data["+s.path[len(s.path)-1])
		return inSecret || (len(f.Path) > 0 && len(f.Path) <= len(s.path) && slices.Equal(s.path[:len(f.Path)], f.Path))
	})
}
