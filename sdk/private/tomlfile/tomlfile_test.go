package tomlfile_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/private/tomlfile"
)

const sample = `# [not] = "a table"
text = """
fake = 1 \"""
""""
[node]
"a\u0062" . c = 'x\' # ]
list = [
  1, # one
  { deep = [2] },
]
[[disk]]
path = "/a"
[[disk]]
path = "/b"
[disk.options]
since = 2026-01-02
`

func TestEveryKeyHasItsLine(t *testing.T) {
	file, err := tomlfile.Parse("f", []byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int{
		"text": 2, "fake": 0, "node": 5, "node.absent": 5, "node.ab.c": 6, "node.list": 7, "node.list.1.deep.0": 9,
		"disk.0.path": 12, "disk.1": 13, "disk.1.path": 14, "disk.1.options.since": 16,
	} {
		if got := file.Line(strings.Split(key, ".")); got != want {
			t.Errorf("%s is on line %d, want %d", key, got, want)
		}
	}
	const want = `[{"path":"/a"},{"options":{"since":"2026-01-02"},"path":"/b"}]`
	if got, _ := json.Marshal(file.Table["disk"]); string(got) != want {
		t.Errorf("disk is %s", got)
	}
}

func TestSyntaxErrorsNameTheCauseAndQuoteNoValue(t *testing.T) {
	for line, want := range map[string]string{
		`token = hunter`:                       `text needs "quotes"`,
		`token = 0742_hunter`:                  `text needs "quotes"`,
		`token = 0742`:                         `text needs "quotes"`,
		`token = 0742074207420742.`:            `text needs "quotes"`,
		`token = "a" hunter`:                   `the end of the line`,
		`token = "hunter`:                      "lacks its closing quote",
		`token = “hunter”`:                     "curly quotes",
		`token = "C:\hunter"`:                  "backslash",
		`token = "C:\Users\hunter"`:            "backslash",
		`token: hunter`:                        `write "key = value"`,
		`hunter`:                               `expected "=" after the key`,
		`token =`:                              "expected one value",
		`example.com/zone = "hunter"`:          "needs quotes",
		`token = ["hunter" "b"]`:               "expected a comma",
		`[node`:                                "to end table name",
		`first = "hunter"`:                     "first is already defined",
		"```toml":                              "Markdown",
		`; hunter`:                             `a comment starts with "#"`,
		`ratio = nan`:                          "ratio: must be a finite number",
		"a = " + strings.Repeat("[", 1<<19):    "deeper than the limit",
		strings.Repeat("a.", 1<<18) + "a=1":    "deeper than the limit",
		"a = [" + strings.Repeat("1,", 1<<18):  "more than the limit",
		"[" + strings.Repeat("a", 1<<18) + "]": "longer than the limit",
	} {
		_, err := tomlfile.Parse("f", []byte("first = 1\n"+line+"\n\nlast = 1\n"))
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, "f:2: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter") ||
			strings.Contains(got, "742") {
			t.Errorf("%.40s gave %s; want line 2 and %s", line, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("a = {b.c = [[1], {d = ''''x'''}],\n e = 1979-05-27 07:32:00}\n[[x.y]]\n[[x.y.z]]\n''=1")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := tomlfile.Parse("f", []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("the error names no file: %v", err)
			}
			return
		}
		if _, err := json.Marshal(file.Table); err != nil {
			t.Error(err)
		}
		for key := range file.Table {
			if file.Line([]string{key}) == 0 {
				t.Errorf("%s has no line", strconv.Quote(key))
			}
		}
	})
}
