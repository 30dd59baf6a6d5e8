package preflight

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/manifest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a folder of testdata: a board.toml, and a folder for each add-on.
type rig struct {
	dir      string
	cache    *cache.Cache
	progress *strings.Builder
}

func newRig(t *testing.T, name string) rig {
	t.Helper()
	r := rig{dir: t.TempDir(), progress: &strings.Builder{}}
	must(t, os.CopyFS(r.dir, os.DirFS("testdata/"+name)))
	var err error
	r.cache, err = cache.New(t.TempDir(), r.progress)
	must(t, err)
	return r
}

func (r rig) check(t *testing.T) error {
	t.Helper()
	testenv.Program(t, apiServer)
	loaded, err := config.Load(config.Sources{File: r.dir + "/board.toml"})
	must(t, err)
	board := Board{Config: loaded, Root: r.dir, Program: func(_ context.Context, name string) (string, error) {
		return testenv.Program(t, name), nil
	}}
	entries, err := os.ReadDir(r.dir)
	must(t, err)
	for _, entry := range slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() }) {
		objects, err := manifest.ReadFS(os.DirFS(r.dir), entry.Name())
		must(t, err)
		// A folder that is named after an API group provides it.
		board.Addons = append(board.Addons, Addon{
			Objects: objects, Dir: entry.Name(), Provides: []string{entry.Name()},
			Types: map[string]string{
				"port": "integer", "one": "integer", "two": "integer", "rate": "integer", "sound": "boolean",
			},
		})
	}
	r.progress.Reset()
	return Check(t.Context(), r.cache, board)
}

var wantComment = regexp.MustCompile(`# want: (.*)`)

// wantAsCommented wants a refusal for each line that ends in "# want: TEXT", and no other.
func (r rig) wantAsCommented(t *testing.T, err error) {
	t.Helper()
	var got []string
	if err != nil {
		got = strings.Split(strings.ReplaceAll(err.Error(), r.dir+"/", ""), "\n")
	}
	must(t, fs.WalkDir(os.DirFS(r.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(filepath.Join(r.dir, name)) // a folder has none
		for i, line := range strings.Split(string(text), "\n") {
			match, place := wantComment.FindStringSubmatch(line), name+":"+strconv.Itoa(i+1)+": "
			if match == nil {
				continue
			}
			at := slices.IndexFunc(got, func(s string) bool {
				return strings.HasPrefix(s, place) && strings.Contains(s, match[1])
			})
			if at < 0 {
				t.Errorf("%swant a refusal with %q", place, match[1])
			} else {
				got = slices.Delete(got, at, at+1)
			}
		}
		return err
	}))
	for _, line := range got {
		t.Errorf("unexpected: %s", line)
	}
}
