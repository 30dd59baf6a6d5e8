package sheet

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

const maxSize = 16 * settings.MiB

// readText does not guess a code page, since a wrong guess would silently change a password or a name.
func readText(file, codePage string) ([]byte, error) {
	encoding, err := htmlindex.Get(codePage)
	if err != nil && codePage != "" {
		return nil, fmt.Errorf("no encoding is named %q; try windows-1252, windows-1251, macintosh or shift_jis", codePage)
	}
	data, err := textfile.Read(os.DirFS(filepath.Dir(file)), filepath.Base(file), file, maxSize)
	if err != nil {
		return nil, err
	}
	begins := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case begins("PK\x03\x04"), begins("\xd0\xcf\x11\xe0"):
		return nil, fmt.Errorf("%s: this is a spreadsheet's own file; save or export it as CSV", file)
	case utf8.Valid(data), begins("\xff\xfe"), begins("\xfe\xff"):
	case codePage == "" || begins("\ufeff"):
		data = bytes.ToValidUTF8(data, []byte(string(utf8.RuneError)))
	default:
		if data, err = encoding.NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("%s: read as %s: %w", file, codePage, err)
		}
	}
	return textfile.Decode(file, data)
}
