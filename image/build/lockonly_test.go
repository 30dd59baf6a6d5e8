package build

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/lockfile"
)

func (r rig) movesOnePin(t *testing.T) {
	const newer = "example.com/app:2"
	s := r.newSite(t, strings.Replace(kustomizedBoard, "'app.tar'", "'app.tar', 'app2.tar', 'other.tar'", 1)+
		"images.extra = ['example.com/other:1']\n", kustomizedFiles(t))
	s.write(t, "app2.tar", imageArchive(t, newer, "two"))
	s.write(t, "other.tar", imageArchive(t, "example.com/other:1", "one"))
	refused := func(name, want string) {
		t.Helper()
		before, _ := os.ReadFile(s.dir + "/board.lock")
		err := LockOnly(t.Context(), s.cache, s.options(), lockfile.Selection{name})
		if after, _ := os.ReadFile(s.dir + "/board.lock"); !strings.Contains(fmt.Sprint(err), want) ||
			string(after) != string(before) {
			t.Errorf("--only %s: got %v, want %q and the lock file as it was", name, err, want)
		}
	}
	refused("app", "pins nothing for")
	must(t, Lock(t.Context(), s.cache, s.options()))
	refused("ap", `no input called "ap"`)

	s.write(t, "site/kustomization.yaml", strings.Replace(kustomizedFiles(t)["site/kustomization.yaml"], "'1'", "'2'", 1))
	s.write(t, "other.tar", imageArchive(t, "example.com/other:1", "two"))
	refused("example.com/other", "kustomization app has checksum")
	move := func(name string, want ...string) {
		t.Helper()
		before, beforeErr := lockfile.Read(s.dir + "/board.lock")
		must(t, LockOnly(t.Context(), s.cache, s.options(), lockfile.Selection{name}))
		after, afterErr := lockfile.Read(s.dir + "/board.lock")
		must(t, errors.Join(beforeErr, afterErr))
		target := runtime.GOARCH + "-systemd"
		if got := before[target].Changes(after[target]); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("--only %s has %q, want %q", name, got, want)
		}
	}
	move("app", "added image "+newer, "moved kustomization app", "dropped image "+appImage)
	move("example.com/other", "moved image example.com/other:1")
	if index := s.built(t)[layoutPath+"/index.json"]; !strings.Contains(index, newer) {
		t.Errorf("the new version's image is not in the layout: %s", index)
	}
}
