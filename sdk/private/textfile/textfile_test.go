package textfile_test

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"
	"unicode/utf8"

	"keelson.dev/keelson/sdk/private/textfile"
)

func inUTF16(order binary.ByteOrder, text string) string {
	data, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
	return string(data)
}

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	const clean = "a: Zürich\nb: 🚢\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"BOM and CRLF": "\ufeff" + windows,
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"joined files": "\ufeffa: Zürich\r\n\ufeffb: 🚢\r\n\x1a",
		"UTF-16LE":     inUTF16(binary.LittleEndian, "\ufeff"+windows),
		"UTF-16BE":     inUTF16(binary.BigEndian, "\ufeff"+clean),
	} {
		if got, err := textfile.Decode("f", []byte(saved)); err != nil || string(got) != clean {
			t.Errorf("%s gave %q, %v", name, got, err)
		}
	}
}

func TestDamageIsNamedWithItsLine(t *testing.T) {
	for saved, want := range map[string]string{
		"a\r\nZ\xfcrich":        "f:2: the text is not UTF-8",
		"a\nb\n\x00\x00\x00":    "f:3: the file contains NUL bytes",
		"\xff\xfea\x00\n\x00b":  "f:2: the text is not UTF-8",
		"\xff\xfe\x00\x00a\x00": "f:1: the file contains NUL bytes",

		"version https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 9\r\n": "f:1: it is a Git LFS pointer",
	} {
		if _, err := textfile.Decode("f", []byte(saved)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", saved, err, want)
		}
	}
}

func TestUTF16WithoutAByteOrderMarkIsRefused(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		for _, text := range []string{"a: b\n", "ü: b\n"} {
			_, err := textfile.Decode("f", []byte(inUTF16(order, text)))
			if !strings.Contains(fmt.Sprint(err), "UTF-16 without a byte order mark; save it as UTF-8") {
				t.Errorf("%q in %s gave %v", text, order, err)
			}
		}
	}
}

func TestAReplacementCharacterInUTF8IsKept(t *testing.T) {
	const text = "a: \ufffd\n"
	if got, err := textfile.Decode("f", []byte(text)); err != nil || string(got) != text {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWanted(t *testing.T) {
	folder, _ := fs.ReadDir(fstest.MapFS{"a.yaml": {}}, ".")
	for want, names := range map[string][]string{
		"true false": {"a.yaml", "B.YAML", "a-backup.yaml", "b copy.yaml"},
		"false false": {
			"._a.yaml", ".#a.yaml", "#a.yaml#", "a.yaml~", "~$a.yaml", "a.yaml.bak", ".a.yaml.swp", "notes.txt",
			"a.yaml:Zone.Identifier",
		},
		"false true": {"b.yaml.txt", "a - Copy.yaml", "a copy 2.yaml", "a (1).yaml", "a.orig.yaml"},
	} {
		for _, name := range names {
			if wanted, err := textfile.Wanted(name, folder, ".yaml"); fmt.Sprint(wanted, err != nil) != want {
				t.Errorf("%s gave %v, %v", name, wanted, err)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00=\xd8\xa2\xde\r\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := textfile.Decode("f", data)
		if err == nil && (!utf8.Valid(text) || strings.ContainsAny(string(text), "\r\x00")) {
			t.Errorf("got %q", text)
		}
	})
}
