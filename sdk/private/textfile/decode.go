// Package textfile reads text files as people's editors save them.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// Decode returns a file's text as UTF-8 with plain newlines. It takes UTF-8 and
// UTF-16, with or without a byte order mark, and any line ending. An error
// starts with "name:line:" and never quotes the text.
func Decode(name string, data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return nil, fmt.Errorf("%s:1: the file is UTF-32; save it as UTF-8", name)
	}
	if order := utf16Order(data); order != nil {
		var whole bool
		if data, whole = fromUTF16(data, order); !whole {
			return nil, fmt.Errorf("%s:%d: the UTF-16 text is damaged here; save the file as UTF-8", name, Line(data, len(data)))
		}
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	// Files that were joined with cat or copy keep a mark each, and DOS's end mark.
	data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	data = bytes.TrimSuffix(bytes.TrimLeft(data, byteOrderMark), []byte("\x1a"))
	return data, checkText(name, data)
}

// Line returns the number of the line that holds a byte offset.
func Line(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// utf16Order goes by the mark, or else by the zero half of a first ASCII letter.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 returns the text up to any damage, and whether that is all of it.
func fromUTF16(data []byte, order binary.ByteOrder) (text []byte, whole bool) {
	for ; len(data) >= 2; data = data[2:] {
		letter := rune(order.Uint16(data))
		if utf16.IsSurrogate(letter) {
			if len(data) < 4 {
				break
			}
			if letter = utf16.DecodeRune(letter, rune(order.Uint16(data[2:]))); letter == utf8.RuneError {
				break
			}
			data = data[2:]
		}
		text = utf8.AppendRune(text, letter)
	}
	return text, len(data) == 0
}

func checkText(name string, text []byte) error {
	if isLFSPointer(text) {
		return fmt.Errorf("%s:1: %w", name, ErrLFSPointer)
	}
	for offset := 0; offset < len(text); {
		letter, size := utf8.DecodeRune(text[offset:])
		switch {
		case letter == 0:
			return fmt.Errorf("%s:%d: the file holds NUL bytes, so it is damaged, not text, or in two encodings; save it again as UTF-8",
				name, Line(text, offset))
		case letter == utf8.RuneError && size == 1:
			return fmt.Errorf("%s:%d: the text is not UTF-8 (Windows-1252 or Latin-1, perhaps); save the file as UTF-8",
				name, Line(text, offset))
		}
		offset += size
	}
	return nil
}
