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
		"m/1.YAML~": configMap("a"), "m/._1.yaml": "\x00\x05", "m/.git/x.yaml": "[", "m/__MACOSX/x.yaml": "[",
		"m/README.md": "[",
	}), "m")
	if err != nil || names(objects) != "a b c" {
		t.Errorf("got %s, %v", names(objects), err)
	}
}

func TestReadFSNamesEveryBadFile(t *testing.T) {
	fsys := files(map[string]string{
		"a.yaml": configMap("a"), "b.yaml": "\n" + configMap("a"), "c.yaml": "", "d.yaml.txt": "x",
	})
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
	err := errors.Join(os.Symlink(".", filepath.Join(root, "a")), os.Symlink(".", filepath.Join(root, "b")))
	if err != nil {
		t.Fatal(err)
	}
	_, err = manifest.ReadDir(&sdk.Setup{Root: root}, "/")
	got := fmt.Sprint(err)
	if !strings.HasPrefix(got, "/a/a/") || !strings.Contains(got, "a link that loops") || strings.Contains(got, "\n") {
		t.Errorf("got %s", got)
	}
}

func TestWhatWouldPruneByAccidentIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"mark.yaml":      {"\ufeff", "is empty"},
		"utf16.yaml":     {"\xff\xfe\r\x00\n\x00", "is empty"},
		"break.yaml":     {"\r\n", "is empty"},
		"separator.yaml": {"---\n \n", "is empty"},
		"a.yam":          {configMap("a"), "contains ConfigMap a, but is not read"},
		"a.yaml_":        {configMap("a"), "contains ConfigMap a, but is not read"},
		"a":              {configMap("a"), "contains ConfigMap a, but is not read"},
	} {
		_, err := manifest.ReadFS(files(map[string]string{name: c.text, "b.yaml": configMap("b")}), ".")
		if !strings.HasPrefix(fmt.Sprint(err), name+": the file "+c.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	left := files(map[string]string{"a.yaml.disabled": configMap("a"), "run.sh": "cat <<EOF\n" + configMap("a")})
	if objects, err := manifest.ReadFS(left, "."); objects != nil || err != nil {
		t.Errorf("got %v, %v", objects, err)
	}
}

func TestLimitsAreForTheWholeFolder(t *testing.T) {
	many := func(count int, text string) (fsys fstest.MapFS) {
		contents := map[string]string{}
		for i := range count {
			contents[fmt.Sprint(i, ".yaml")] = configMap(fmt.Sprint("c", i)) + text
		}
		return files(contents)
	}
	aliases := "a: &a " + strings.Repeat("x", 1000) + "\nb: [" + strings.Repeat("*a,", 300) + "]\n"
	if _, err := manifest.ReadFS(many(1, aliases), "."); err != nil {
		t.Error(err)
	}
	for want, fsys := range map[string]fstest.MapFS{
		"aliases expand":          many(40, aliases),
		"pass the limit of 32MiB": many(3, strings.Repeat("[", 11<<20)), // refused before any is parsed
	} {
		_, err := manifest.ReadFS(fsys, ".")
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want only %s", err, want)
		}
	}
}
