package layout_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func declaredTests(t *testing.T, source fs.FS) map[string]bool {
	declaration, declared := regexp.MustCompile(`(?m)^func (Test\w+)\(`), map[string]bool{}
	err := fs.WalkDir(source, ".", func(path string, _ fs.DirEntry, err error) error {
		if !strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range declaration.FindAllSubmatch(text, -1) {
			declared[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func TestEveryFieldFaultNamesTestsThatExist(t *testing.T) {
	source := os.DirFS("../../..")
	page, err := fs.ReadFile(source, "docs/field-faults.md")
	if err != nil {
		t.Fatal(err)
	}
	declared, name, rows := declaredTests(t, source), regexp.MustCompile(`\bTest[A-Z]\w*`), 0
	_, sections, _ := strings.Cut(string(page), "\n## ") // the introduction has the beginnings of names
	for line := range strings.Lines(sections) {
		names := name.FindAllString(line, -1)
		if strings.HasPrefix(line, "| ") && !strings.HasPrefix(line, "| Situation ") {
			if rows++; len(names) == 0 {
				t.Errorf("this row names no test: %s", line)
			}
		}
		for _, name := range names {
			if !declared[name] {
				t.Errorf("docs/field-faults.md names %s, and there is no such test", name)
			}
		}
	}
	if rows == 0 {
		t.Error("the page has no rows")
	}
}
