package durable_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/sdk/private/durable"
)

func TestWriteFileReplacesOnlyWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new/folder/file")
	write := func(content string, mode fs.FileMode) fs.FileInfo {
		t.Helper()
		if err := durable.WriteFile(path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(path)
		if found, _ := os.ReadFile(path); err != nil || string(found) != content || info.Mode() != mode {
			t.Fatalf("found %q, %v, %v", found, info, err)
		}
		return info
	}
	if first := write("a", 0o644); !os.SameFile(first, write("a", 0o644)) {
		t.Error("a file that was right was written again")
	}
	write("a", 0o600)
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), ".file.staged-1"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	write("b", 0o600)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}
