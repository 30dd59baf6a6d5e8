// Package promise is for tests that keep a public surface from shrinking. A
// surface is a set of lines, and a list in the source has those promised so far.
package promise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Keep fails if a line of the list is gone from the surface, or a new one is not
// on it. With PROMISE=add in the environment, it adds the new ones.
func Keep(t testing.TB, list string, surface []string) {
	t.Helper()
	promised := read(t, list)
	wantAll(t, list, promised, surface)
	added := without(surface, promised)
	switch {
	case len(added) == 0:
	case os.Getenv("PROMISE") != "add":
		t.Errorf("%s lacks these; if they are to be permanent, run `make promise`:\n%s", list, strings.Join(added, "\n"))
	default:
		all := strings.Join(without(append(promised, added...), nil), "\n") + "\n"
		if err := errors.Join(os.MkdirAll(filepath.Dir(list), 0o755), os.WriteFile(list, []byte(all), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// Contains is Keep for a surface of which only a part is promised. Its list grows by hand.
func Contains(t testing.TB, list string, surface []string) {
	t.Helper()
	promised := read(t, list)
	if len(promised) == 0 {
		t.Errorf("%s is missing or empty", list)
	}
	wantAll(t, list, promised, surface)
}

func read(t testing.TB, list string) []string {
	t.Helper()
	text, err := os.ReadFile(list)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func wantAll(t testing.TB, list string, promised, surface []string) {
	t.Helper()
	if gone := without(promised, surface); len(gone) > 0 {
		t.Errorf("%s promises these, and programs may rely on them; bring them back:\n%s", list, strings.Join(gone, "\n"))
	}
}

// without returns the lines sorted, and each once.
func without(lines, others []string) []string {
	rest := slices.Compact(slices.Sorted(slices.Values(lines)))
	return slices.DeleteFunc(rest, func(line string) bool { return slices.Contains(others, line) })
}
