package lockfile

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestTargetsAreUpdatedSideBySide(t *testing.T) {
	path := Beside(filepath.Join(t.TempDir(), "gw.toml"))
	targets := []string{"amd64-openrc", "amd64-systemd", "arm64-openrc", "arm64-systemd"}
	var updating sync.WaitGroup
	for _, target := range targets {
		updating.Go(func() {
			inputs := Inputs{{Kind: Image, Name: target, Digest: "sha256:" + strings.Repeat("a", 64)}}
			if err := Update(path, target, inputs); err != nil {
				t.Error(err)
			}
		})
	}
	updating.Wait()
	file, err := Read(path)
	for _, target := range targets {
		if err != nil || len(file[target]) != 1 || file[target][0].Name != target {
			t.Errorf("%s has %v: %v", target, file[target], err)
		}
	}
}

func TestADamagedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gw.lock")
	for _, text := range []string{"", "<<<<<<< HEAD", "[[a]]\ndigest = 'sha256:../../x'", "[[a]]\ndigets = ''"} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
