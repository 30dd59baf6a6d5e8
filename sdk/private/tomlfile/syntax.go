package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk/private/textfile"
)

// syntaxError rewords the parser's error, because the parser quotes what it
// found, and that may be a token that lacks its quotes.
func syntaxError(name string, text []byte, err error) error {
	parseErr, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return fmt.Errorf("%s: not valid TOML", name)
	}
	lines := bytes.Split(text, []byte("\n"))
	number := min(max(parseErr.Position.Line, 1), len(lines))
	// For an unexpected newline the parser names the line after it.
	if strings.Contains(parseErr.Message, `'\n'`) || strings.Contains(parseErr.Message, "contain newlines") {
		number = textfile.Line(text, max(parseErr.Position.Start+parseErr.Position.Len-1, 0))
	}
	return fmt.Errorf("%s:%d: not valid TOML: %s", name, number, cause(parseErr.Message, string(lines[number-1])))
}

var (
	keyClash  = regexp.MustCompile(`^Key '(.*)' (has already been defined|was already created)`)
	yamlStyle = regexp.MustCompile(`^\s*[\w.-]+:(\s|$)`)
	quotation = regexp.MustCompile(`(?i),? but (got|found) .*|: ['"].*`)
)

func cause(message, line string) string {
	contains := func(part string) bool { return strings.Contains(message, part) }
	if clash := keyClash.FindStringSubmatch(message); clash != nil {
		return clash[1] + " is already defined in this file; remove one, or merge the two tables"
	}
	switch {
	case strings.ContainsAny(line, "“”‘’„"):
		return `the line has curly quotes; retype them as "`
	case strings.Contains(line, "\u00a0"):
		return "the line has a no-break space; retype it as a plain one"
	case strings.HasPrefix(strings.TrimSpace(line), ";"), strings.HasPrefix(strings.TrimSpace(line), "//"):
		return `a comment starts with "#"`
	case strings.HasPrefix(line, "```"):
		return "remove the lines with Markdown's ```"
	case yamlStyle.MatchString(line):
		return `write "key = value", not "key: value"`
	case contains("scape"), contains("digits after"):
		return `a backslash starts no valid escape; write it twice, or put the text in 'single quotes'`
	case contains("contain newlines"), contains(`EOF; expected '"`), contains(`EOF; expected "'`):
		return "a string lacks its closing quote"
	case contains("expected '.' or '='"), contains("key separator"):
		return `expected "=" after the key; a key with characters other than letters, digits, "-" and "_" needs quotes`
	case contains("table"), contains("comma"), contains("key"), contains("control characters"):
		if !strings.HasPrefix(strings.ToLower(message), "invalid") && !contains("expected value") &&
			!contains("is not a table") {
			return quotation.ReplaceAllString(message, "")
		}
	}
	return `expected one value and then the end of the line; text needs "quotes", and true and false are lower case`
}
