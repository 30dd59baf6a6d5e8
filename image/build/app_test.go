package build

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/sdk/private/appbundle"
)

func TestAnAppIsPackedOnlyIfDevicesWouldTakeIt(t *testing.T) {
	const board = `[build]
kustomizations.shop = { path = "shop" }
app_keys.acme = { key = "acme.pub", apps = ["shop", "absent"] }
`
	const objects = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a},
  spec: {hostPID: %t, containers: [{name: a, image: "example.com/disk:1"}]}}`
	s := newRig(t).newSite(t, board, map[string]string{
		"shop/kustomization.yaml": "{namespace: shop, resources: [all.yaml]}",
		"shop/all.yaml":           fmt.Sprintf(objects, false),
		"disk.raw":                strings.Repeat("\x00", 1<<20),
	})
	_, _, ownErr := releases.NewKey(s.dir + "/acme")
	_, _, otherErr := releases.NewKey(s.dir + "/other")
	must(t, errors.Join(ownErr, otherErr))
	pack := func(edit func(*AppOptions)) (appbundle.Head, error) {
		app := AppOptions{
			Name: "shop", Version: "1.0", KeyFile: s.dir + "/acme.key", Out: s.dir + "/new.app",
			Disks: map[string]string{"example.com/disk:1": s.dir + "/disk.raw"},
		}
		edit(&app)
		if _, err := App(t.Context(), s.cache, s.options(), app); err != nil {
			return appbundle.Head{}, err
		}
		file, err := os.Open(app.Out)
		must(t, err)
		head, err := appbundle.ReadHead(file)
		return head, errors.Join(err, file.Close())
	}
	whole, err := pack(func(app *AppOptions) { app.Out = s.dir + "/old.app" })
	must(t, err)
	if m := whole.Manifest; len(m.Files) == 0 || len(m.Images) != 1 || len(whole.Extents) != len(m.Blobs()) {
		t.Errorf("got %+v", whole)
	}
	small, err := pack(func(app *AppOptions) { app.From = []string{s.dir + "/old.app"} })
	if err != nil || len(small.Extents) > 0 || !slices.Equal(small.Signed, whole.Signed) {
		t.Errorf("the same source from itself gives %+v, %v", small, err)
	}

	must(t, os.Remove(s.dir+"/new.app"))
	wantRefused := func(want string, edit func(*AppOptions)) {
		t.Helper()
		if _, err := pack(edit); err == nil || !strings.Contains(err.Error(), want) || exists(s.dir+"/new.app") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantRefused("none of the keys", func(app *AppOptions) { app.KeyFile = s.dir + "/other.key" })
	wantRefused("may sign only shop, absent", func(app *AppOptions) { app.Name = "bank" })
	wantRefused("start it with a number", func(app *AppOptions) { app.Version = "latest" })
	wantRefused("it is no release", func(app *AppOptions) { app.From = []string{s.dir + "/disk.raw"} })
	wantRefused("is an input", func(app *AppOptions) { app.Out = app.KeyFile })
	wantRefused("has no add-on absent", func(app *AppOptions) { app.Name = "absent" })
	wantRefused("names no such image", func(app *AppOptions) { app.Disks["typo:1"] = s.dir + "/disk.raw" })
	s.write(t, "shop/all.yaml", fmt.Sprintf(objects, true))
	wantRefused("hostPID", func(*AppOptions) {})
	s.write(t, "board.toml", board+`keys = ["acme.pub"]`)
	wantRefused("is in build.keys too", func(*AppOptions) {})
}
