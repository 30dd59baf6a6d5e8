package layout_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEveryLinkInTheManualResolves(t *testing.T) {
	source := os.DirFS("../../..")
	pages := []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(source, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		for _, link := range brokenLinks(t, source, page) {
			t.Errorf("%s links to %s, and there is no such file or heading", page, link)
		}
	}
}

func TestOnlyBrokenLinksAreReported(t *testing.T) {
	source := fstest.MapFS{
		"top.md": {Data: []byte("# The `a_b.toml` [file](docs)\n## Twice\n## Twice\n```sh\n# comment\n```\n")},
		"docs/page.md": {Data: []byte(`# Here
[Good](#here), [good](../top.md#the-a_btoml-file), [good](../top.md#twice-1), [good](../docs/),
[remote](https://example.com/x), ` + "`[code](absent.md)`" + `, ![bad](absent.svg), [bad,
wrapped](#there), [bad](../top.md#comment), [bad](../top.md#twice-2).

[bad]: absent.md
`)},
	}
	want := []string{"absent.svg", "#there", "../top.md#comment", "../top.md#twice-2", "absent.md"}
	if got := brokenLinks(t, source, "docs/page.md"); !slices.Equal(got, want) {
		t.Errorf("broken links: %q, want %q", got, want)
	}
}

// brokenLinks returns a page's relative links whose file or heading does not exist.
func brokenLinks(t *testing.T, source fs.FS, page string) (broken []string) {
	t.Helper()
	text := regexp.MustCompile("`[^`]*`").ReplaceAllString(prose(t, source, page), "")
	inlineOrDefined := regexp.MustCompile(`(?m)\]\(([^)\s]+)|^\[[^\]\n]+\]: +(\S+)`)
	for _, match := range inlineOrDefined.FindAllStringSubmatch(text, -1) {
		link := match[1] + match[2]
		if strings.Contains(link, ":") { // it has a scheme
			continue
		}
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		_, err := fs.Stat(source, target)
		if err != nil || (anchor != "" && !anchors(prose(t, source, target))[anchor]) {
			broken = append(broken, link)
		}
	}
	return broken
}

// prose returns a page without its fenced code blocks.
func prose(t *testing.T, source fs.FS, page string) string {
	t.Helper()
	text, err := fs.ReadFile(source, page)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(string(text), "")
}

// anchors returns those that GitHub gives to a page's headings.
func anchors(text string) map[string]bool {
	linkTargetOrPunctuation := regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	found := map[string]bool{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ +(.*\S)`).FindAllStringSubmatch(text, -1) {
		words := linkTargetOrPunctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		first := strings.ReplaceAll(words, " ", "-")
		anchor := first
		for n := 1; found[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", first, n)
		}
		found[anchor] = true
	}
	return found
}
