// Package tomlfile reads a TOML file and remembers the line of every key.
package tomlfile

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

// The limits on a file.
const (
	MaxSize = settings.MiB
	// maxDepth limits the nesting of tables and arrays.
	maxDepth = 32
	// maxValues limits the number of keys and array elements.
	maxValues = 20_000
	// maxKeyLength limits a key together with the tables that lead to it.
	maxKeyLength = 1024
)

// File is a parsed TOML file.
type File struct {
	Name string
	// Table contains only what JSON can: dates and times have become strings.
	Table map[string]any

	lines *outline
}

// Parse reads TOML in any encoding that package textfile takes. An error starts
// with "name:line:" and quotes no value, since values may be secret.
func Parse(name string, data []byte) (*File, error) {
	if err := textfile.CheckSize(name, data, MaxSize); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(name, data)
	if err != nil {
		return nil, err
	}
	// The scan comes first because the parser has no limits of its own.
	s := scanner{text: string(text), line: 1}
	file := &File{Name: name, Table: map[string]any{}, lines: s.document()}
	if s.err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, s.line, s.err)
	}
	if _, err := toml.Decode(s.text, &file.Table); err != nil {
		return nil, syntaxError(name, text, err)
	}
	if _, err := file.normalize(nil, file.Table); err != nil {
		return nil, err
	}
	return file, nil
}

// Line returns the line of a key, or else of the nearest table or array above
// it, or else 0. An array's element is named by its index.
func (f *File) Line(path []string) int {
	line := 0
	for node := f.lines; node != nil; path = path[1:] {
		if line = node.line; len(path) == 0 {
			break
		}
		node = node.children[path[0]]
	}
	return line
}

// Place returns "name:line" for a key, as [File.Line] finds it.
func (f *File) Place(path []string) string {
	if line := f.Line(path); line > 0 {
		return f.Name + ":" + strconv.Itoa(line)
	}
	return f.Name
}

// Explain formats a mistake as "name:line: key: message".
func (f *File) Explain(path []string, message string) string {
	if len(path) > 0 {
		message = Key(path) + ": " + message
	}
	return f.Place(path) + ": " + message
}

// Key spells a path as a dotted key, with quotes where they are needed.
func Key(path []string) string { return toml.Key(path).String() }

func (f *File) normalize(path []string, value any) (_ any, err error) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key], err = f.normalize(append(path, key), value[key]); err != nil {
				return nil, err
			}
		}
	case []map[string]any:
		array := make([]any, len(value))
		for i, table := range value {
			array[i] = table
		}
		return f.normalize(path, array)
	case []any:
		for i := range value {
			if value[i], err = f.normalize(append(path, strconv.Itoa(i)), value[i]); err != nil {
				return nil, err
			}
		}
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return nil, errors.New(f.Explain(path, "must be a finite number"))
		}
	case time.Time:
		return spellTime(value), nil
	}
	return value, nil
}

// spellTime goes by the zones that the parser gives to times that have none.
func spellTime(t time.Time) string {
	const clock = "15:04:05.999999999"
	switch strings.TrimSuffix(t.Location().String(), "-local") {
	case "date":
		return t.Format(time.DateOnly)
	case "time":
		return t.Format(clock)
	case "datetime":
		return t.Format(time.DateOnly + "T" + clock)
	}
	return t.Format(time.RFC3339Nano)
}
