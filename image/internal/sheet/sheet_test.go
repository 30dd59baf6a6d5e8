package sheet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(t *testing.T, content, codePage string) (Sheet, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "s.csv")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(file, codePage, "site")
}

func TestEverySpreadsheetGivesTheSameTable(t *testing.T) {
	const clean = "site,node,notes\nköln,a,\"19\"\" rack\"\nbonn,b,\n"
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))
	for name, content := range map[string]string{
		"clean":                   clean,
		"CSV UTF-8":               "\ufeff" + with("\n", "\r\n"),
		"Unicode text":            utf16,
		"German Excel":            with(",", ";", "ö", "\xf6", "\n", "\r\n"),
		"old Mac":                 with("\n", "\r"),
		"sep= line":               "sep=:\n" + with(",", ":"),
		"sep= line saved as rows": "\"sep=;\";;\n" + with(",", ";"),
		"Numbers' table name":     "Table 1,,\n\n" + clean,
		"empty rows and columns":  with("\n", ",,\n,,,,\n"),
		"short rows":              with("b,\n", "b"),
		"stray spaces":            with(",", ", ", "köln", "\u200bköln\u00a0", "site", " Site "),
		"tabs with no quoting":    with(",", "\t", `"19"" rack"`, `19" rack`),
		"header repeated":         with("bonn", "site,node,notes\nbonn"),
		"literal":                 with("bonn", `"=""bonn"""`),
	} {
		s, err := read(t, content, "windows-1252")
		var got []string
		for _, row := range s.Rows {
			for _, cell := range row {
				got = append(got, cell.Text)
			}
		}
		if text := strings.Join(got, "|"); err != nil || text != `köln|a|19" rack|bonn|b|` {
			t.Errorf("%s: got %s, %v", name, text, err)
		}
	}
}

func TestOneColumnIsATable(t *testing.T) {
	for _, content := range []string{"site\nbonn\n", "Kiosks;\nSite;\nbonn;\n", "Site\nsite;node\nbonn;\n"} {
		if s, err := read(t, content, ""); err != nil || len(s.Rows) != 1 || s.Rows[0][0].Text != "bonn" {
			t.Errorf("%q: got %v, %v", content, s.Rows, err)
		}
	}
}

func TestACellKnowsItsLineAndItsName(t *testing.T) {
	s, err := read(t, "sep=;\r\nsite;notes;node\r\n\r\na;\"two\r\nlines\";x\r\nb"+strings.Repeat(";", 27)+"y\r\n", "")
	if err != nil {
		t.Fatal(err)
	}
	x, y := s.Rows[0][2], s.Rows[1][27]
	if got := fmt.Sprintln(s.Rows[0][1].Text, x.Line, x.Name(), y.Line, y.Name()); got != "two\nlines 5 C3 6 AB4\n" {
		t.Errorf("got %q", got)
	}
}

func TestWhatIsNoTableIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "no header found",
		"a,b\nc,d\n":                     "no header found",
		"PK\x03\x04":                     "export it as CSV",
		"a,b\nsite,node\n":               "s.csv:1: this row is above the header",
		"site,node\na,b\nc,\"d\ne,f\n":   "s.csv:3: a quoted cell",
		"site,node\na,1\"\nc,\"d\ne,f\n": "s.csv:3: a quoted cell",

		"site,node\n" + strings.Repeat("a,b\n", maxRows+1): "limit",
	} {
		if _, err := read(t, content, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"1.23457E+11": "scientific", "1,23457E+11": "scientific", "1.23456789012346E+017": "scientific",
		"#REF!": "an error", "#N/A": "an error", "#ЗНАЧ!": "an error", "Err:502": "an error",
		"1-Mar": "a date", "01. Okt": "a date", "8944500102198300000": "15 digits", "K\xf6ln": "--encoding",
		"12E345": "", "#Secret!": "", "8944500102198304826": "", `="1E+5"`: "",
	} {
		s, err := read(t, "site;serial\na;"+text+"\n", "")
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Rows[0][1].Damage(); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
