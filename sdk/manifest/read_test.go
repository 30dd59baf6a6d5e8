package manifest_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

func files(contents map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range contents {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func names(objects []sdk.Object) string {
	var all []string
	for _, object := range objects {
		all = append(all, object.Ref().Name)
	}
	return strings.Join(all, " ")
}

func TestReadFSTakesManifestsAndPassesOverTheRest(t *testing.T) {
	objects, err := manifest.ReadFS(files(map[string]string{
		"m/1.YAML": configMap("a"), "m/2/x.yml": configMap("b"), "m/3.json": configMap("c"),
		"m/1.YAML~": configMap("a"), "m/._1.yaml": "\x00\x05", "m/.git/x.yaml": "[", "m/__MACOSX/x.yaml": "[", "m/README.md": "[",
	}), "m")
	if err != nil || names(objects) != "a b c" {
		t.Errorf("got %s, %v", names(objects), err)
	}
}

func TestReadFSNamesEveryBadFile(t *testing.T) {
	fsys := files(map[string]string{"a.yaml": configMap("a"), "b.yaml": "\n" + configMap("a"), "c.yaml": "", "d.yaml.txt": "x"})
	fsys["e.yaml"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("gone")}
	fsys["f.yaml"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}
	objects, err := manifest.ReadFS(fsys, ".")
	if objects != nil || errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, %v", objects, err)
	}
	for _, want := range []string{
		"b.yaml:2: ConfigMap a is already defined at a.yaml:1", "c.yaml: the file is empty", "d.yaml.txt: an editor",
		"e.yaml: file does not exist", "f.yaml: not a regular file",
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v\nlacks %s", err, want)
		}
	}
}

func TestReadFSTellsNoFilesFromNoObjects(t *testing.T) {
	fsys := files(map[string]string{"none/README": "", "empty/a.yaml": "# retired\n"})
	if objects, err := manifest.ReadFS(fsys, "none"); objects != nil || err != nil {
		t.Errorf("no files gave %#v, %v", objects, err)
	}
	if objects, err := manifest.ReadFS(fsys, "empty"); objects == nil || len(objects) > 0 || err != nil {
		t.Errorf("no objects gave %#v, %v", objects, err)
	}
	if _, err := manifest.ReadFS(fsys, "absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no folder gave %v", err)
	}
}

func TestReadDirStopsAtALinkThatLoops(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(os.Symlink(".", filepath.Join(root, "a")), os.Symlink(".", filepath.Join(root, "b"))); err != nil {
		t.Fatal(err)
	}
	_, err := manifest.ReadDir(&sdk.Setup{Root: root}, "/")
	if got := fmt.Sprint(err); !strings.HasPrefix(got, "/a/a/") || !strings.Contains(got, "a link that loops") || strings.Contains(got, "\n") {
		t.Errorf("got %s", got)
	}
}
