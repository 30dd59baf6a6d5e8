package tomlfile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// outline contains the line of a key and of those below it.
//
// The TOML library gives the position of a syntax error, which [syntaxError] uses, but has no call for
// that of a key. What it keeps internally is by dotted name, so all elements of an array share one line.
// It also has no limits on depth or size, so the text must be walked before it is parsed in any case.
type outline struct {
	line     int
	children map[string]*outline
	// depth and length measure the path to here.
	depth, length int
	// latest is the last element of an array of tables, where further headers go.
	latest *outline
}

// scanner outlines valid TOML. On anything else it keeps moving and enforces
// the limits, and leaves the error to the parser.
type scanner struct {
	text   string
	offset int
	line   int
	values int
	err    error
}

func (s *scanner) more() bool { return s.err == nil && s.offset < len(s.text) }

func (s *scanner) at(prefix string) bool { return strings.HasPrefix(s.text[s.offset:], prefix) }

func (s *scanner) advance(count int) {
	if s.err == nil {
		end := min(s.offset+count, len(s.text))
		s.line += strings.Count(s.text[s.offset:end], "\n")
		s.offset = end
	}
}

func (s *scanner) take(prefix string) bool {
	if !s.more() || !s.at(prefix) {
		return false
	}
	s.advance(len(prefix))
	return true
}

func (s *scanner) skipUntil(stops string) {
	for s.more() && strings.IndexByte(stops, s.text[s.offset]) < 0 {
		s.advance(1)
	}
}

// skipSpace passes blanks, newlines and comments, and reports whether text is left.
func (s *scanner) skipSpace() bool {
	for s.take(" ") || s.take("\t") || s.take("\n") || s.skipComment() {
	}
	return s.more()
}

func (s *scanner) skipComment() bool {
	if !s.take("#") {
		return false
	}
	s.skipUntil("\n")
	return true
}

func (s *scanner) child(parent *outline, key string) *outline {
	if node := parent.children[key]; node != nil {
		return node
	}
	node := &outline{line: s.line, depth: parent.depth + 1, length: parent.length + len(key)}
	if parent.children == nil {
		parent.children = map[string]*outline{}
	}
	parent.children[key] = node
	switch s.values++; {
	case node.depth > maxDepth:
		s.err = fmt.Errorf("values are nested deeper than the limit of %d", maxDepth)
	case node.length > maxKeyLength:
		s.err = fmt.Errorf("a key is longer than the limit of %d bytes", maxKeyLength)
	case s.values > maxValues:
		s.err = fmt.Errorf("the file contains more than the limit of %d values; split it", maxValues)
	}
	return node
}

func (s *scanner) document() *outline {
	root := &outline{}
	for table := root; s.skipSpace(); {
		switch {
		case s.take("[["):
			array := s.key(root)
			table = s.child(array, strconv.Itoa(len(array.children)))
			array.latest = table
			s.skipUntil("\n")
		case s.take("["):
			table = s.key(root)
			table.line = s.line
			s.skipUntil("\n")
		default:
			s.pair(table)
		}
	}
	return root
}

func (s *scanner) pair(table *outline) {
	if node := s.key(table); s.take("=") {
		s.value(node)
	} else {
		s.advance(1)
	}
}

// key reads a dotted key and returns its node.
func (s *scanner) key(node *outline) *outline {
	for {
		s.skipSpace()
		start := s.offset
		if !s.skipString() {
			s.skipUntil(" \t\n.=]#")
		}
		if node.latest != nil {
			node = node.latest
		}
		node = s.child(node, unquote(s.text[start:s.offset]))
		if s.skipSpace(); !s.take(".") {
			return node
		}
	}
}

func (s *scanner) value(node *outline) {
	switch s.skipSpace(); {
	case s.take("["):
		for s.skipSpace() && !s.take("]") {
			if !s.take(",") && !s.take("}") {
				s.value(s.child(node, strconv.Itoa(len(node.children))))
			}
		}
	case s.take("{"):
		for s.skipSpace() && !s.take("}") {
			if !s.take(",") {
				s.pair(node)
			}
		}
	case !s.skipString():
		s.skipUntil(",]}#\n")
	}
}

// skipString passes a string, if one starts here.
func (s *scanner) skipString() bool {
	for _, quote := range []string{`"""`, `'''`, `"`, `'`} {
		if !s.take(quote) {
			continue
		}
		for s.more() && !s.take(quote) {
			if quote[0] == '"' {
				s.take(`\`)
			}
			s.advance(1)
		}
		for len(quote) > 1 && s.take(quote[:1]) { // the text itself may end in quotes
		}
		return true
	}
	return false
}

func unquote(key string) string {
	var parsed map[string]string
	if strings.ContainsAny(key, `"'`) && key[0] == key[len(key)-1] && (key[0] == '"' || key[0] == '\'') {
		if _, err := toml.Decode("key = "+key, &parsed); err == nil {
			return parsed["key"]
		}
	}
	return key
}
