package media

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheDevicesOwnFileIsPicked(t *testing.T) {
	for files, want := range map[string]string{
		"a.toml ._a.toml notes.txt":  "took a.toml",
		"a.toml BOX.TOML":            "took BOX.TOML",
		"a.toml 02ab00000001.toml":   "took 02ab00000001.toml",
		"a.toml b.toml":              "after one of 02ab00000001, box",
		"box.toml 02ab00000001.toml": "name exactly one of them",
		"folder/a.toml":              "no .toml file in its top folder",
		"a.toml.txt":                 "rename the file to a.toml",
	} {
		stick := fstest.MapFS{}
		for name := range strings.FieldsSeq(files) {
			stick[name] = &fstest.MapFile{Data: []byte("took " + name)}
		}
		file, err := pick(stick, "/dev/sda1", []string{"02ab00000001", "box"})
		got := string(file.Content)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", files, got, want)
		}
	}
}
