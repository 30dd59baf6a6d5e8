package guide

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// follow takes a page that has ~ in place of each backtick.
func follow(t *testing.T, text string, limit time.Duration) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "~", "`")), 0o644); err != nil {
		t.Fatal(err)
	}
	page, err := Read(path)
	if err != nil {
		return err
	}
	shell := Shell{Dir: t.TempDir(), Env: os.Environ(), Functions: `sudo() { "$@"; }`, Limit: limit, Logf: t.Logf}
	return shell.Follow(t.Context(), page)
}

func TestAPageIsFollowed(t *testing.T) {
	const page = `~~~sh
show() { sudo cat "${@:2}"; }
mkdir sub
cd sub
~~~
Write ~app/a.toml~:

~~~toml
it's   $HOME
skipped
last line
~~~
~~~sh untested
false
~~~
~~~sh fails
show unused \
    ../sub/app/a.toml
show unused absent
~~~
~~~text
it's $HOME
last...
cat: ...absent...
~~~
`
	if err := follow(t, page, time.Minute); err != nil {
		t.Error(err)
	}
}

func TestAFailureNamesTheLine(t *testing.T) {
	for page, want := range map[string]string{
		"~~~sh\ntrue\necho no; false\n~~~":             "page.md:3: the command failed: exit status 1\n$ true\n\n$ echo no",
		"~~~sh\nfor x in false true; do $x; done\n~~~": "page.md:2: the command failed",
		"~~~sh fails\ntrue\n~~~":                       "page.md:2: the command should have failed",
		"~~~sh fails\nfalse\nfalse\n~~~":               "page.md:2: the command failed",
		"~~~sh\necho not ok\n~~~\n~~~text\nok\n~~~":    "page.md:5: the output lacks \"ok\"",
		"~~~sh\nseq 2\n~~~\n~~~text\n2\n1\n~~~":        "page.md:6: the output lacks \"1\"",
		"~~~text\nok\n~~~":                             "page.md:1: a text block is output",
		"~~~toml\na = 1\n~~~":                          "page.md:1: end the line before",
		"~~~sh skip\n~~~":                              "page.md:1: \"skip\" after the language",
		"  ~~~sh\n  ~~~":                               "page.md:1: a block must not be indented",
		"~~~sh\ntrue":                                  "page.md:1: the block is not closed",
	} {
		if err := follow(t, page, time.Minute); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", page, err, want)
		}
	}
}

func TestACommandThatHangsIsNotTheExpectedFailure(t *testing.T) {
	err := follow(t, "~~~sh fails\nsleep 600\n~~~", time.Second)
	if err == nil || !strings.Contains(err.Error(), "did not end within 1s") {
		t.Errorf("got %v", err)
	}
}
