package config

import (
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk/private/tomlfile"
)

// resolve finds the key that a variable's words spell. Words that match none
// become a key in lower case, for the table's owner to take or refuse.
func (s schema) resolve(rest string) ([]string, schema) {
	table := ""
	for _, key := range s.keys() {
		if strings.EqualFold(words(key), rest) {
			return []string{key}, s.member(key)
		}
		if strings.HasPrefix(rest, words(key)+"_") && s.member(key).is("object") && len(key) > len(table) {
			table = key
		}
	}
	if table == "" {
		key := strings.ToLower(rest)
		return []string{key}, s.member(key)
	}
	path, leaf := s.member(table).resolve(rest[len(words(table))+1:])
	return append([]string{table}, path...), leaf
}

// read gives a variable's text the schema's type. Text that does not fit stays
// text, and the table's owner then says what it should have been.
func (s schema) read(text string) any {
	switch {
	case s.is("string"):
		return text
	case s.is("boolean"):
		if truth, err := strconv.ParseBool(strings.TrimSpace(text)); err == nil {
			return truth
		}
		return text
	case s.is("array") && !strings.HasPrefix(strings.TrimSpace(text), "["):
		array := []any{}
		for element := range strings.SplitSeq(text, ",") {
			if element = strings.TrimSpace(element); element != "" {
				array = append(array, s.items().read(element))
			}
		}
		return array
	}
	return parseValue(text)
}

// parseValue reads text as a TOML value if it is one.
func parseValue(text string) any {
	file, err := tomlfile.Parse("", []byte("value = "+text))
	if err != nil || len(file.Table) != 1 {
		return text
	}
	return file.Table["value"]
}
