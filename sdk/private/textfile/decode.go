// Package textfile reads text files as people's editors save them.
package textfile

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// Decode returns a file's text as UTF-8 with plain newlines. It accepts UTF-8, UTF-16 that starts with a byte order
// mark, and any line ending. An error starts with "name:line:" and never quotes the text, which is returned with it.
func Decode(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: %w; save the file as UTF-8", name, err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	// Files that were joined with cat or copy keep a byte order mark each, and DOS's end-of-file byte.
	text = bytes.ReplaceAll(text, []byte("\n"+byteOrderMark), []byte("\n"))
	text = bytes.TrimSuffix(bytes.TrimLeft(text, byteOrderMark), []byte("\x1a"))

	if isLFSPointer(text) {
		return text, fmt.Errorf("%s:1: %w", name, ErrLFSPointer)
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return text, fmt.Errorf("%s:%d: the file contains NUL bytes, so it is damaged, not text, UTF-32, "+
			"or UTF-16 without a byte order mark; save it as UTF-8", name, Line(text, at))
	}
	// This finds both invalid UTF-8 and the U+FFFD that the decoder puts in place of invalid UTF-16.
	if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 && !utf8.Valid(data) {
		return text, fmt.Errorf("%s:%d: the text is not UTF-8 (Windows-1252, Latin-1 or damaged UTF-16, perhaps); "+
			"save the file as UTF-8", name, Line(text, at))
	}
	return text, nil
}

// Line returns the number of the line that contains a byte offset.
func Line(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}
