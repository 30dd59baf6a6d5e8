package debian

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
)

// pool builds real packages, each given as "SOURCE NAME VERSION DEPENDS".
func pool(t *testing.T, specs ...string) (packages []Package) {
	for _, spec := range specs {
		words, dir := strings.SplitN(spec+" ", " ", 4), t.TempDir()
		control := fmt.Sprintf("Package: %s\nVersion: %s\nDepends: %s\nArchitecture: all\nMaintainer: m\nDescription: d\n",
			words[1], words[2], words[3])
		file := filepath.Join(dir, words[0], "package.deb")
		err := errors.Join(os.MkdirAll(dir+"/files/DEBIAN", 0o755), os.Mkdir(filepath.Dir(file), 0o755),
			os.WriteFile(dir+"/files/DEBIAN/control", []byte(control), 0o644),
			run.Quiet(exec.CommandContext(t.Context(), "dpkg-deb", "-Znone", "--build", dir+"/files", file)))
		content, reading := os.ReadFile(file)
		if err := errors.Join(err, reading); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, Package{
			Name: words[1], Version: words[2], URL: "copy://" + file, SHA256: fmt.Sprintf("%x", sha256.Sum256(content)),
		})
	}
	return packages
}

func TestAPackageMovesWithWhatItNeedsAndNoMore(t *testing.T) {
	if _, err := os.Stat(aptHelper); err != nil {
		testenv.Skip(t, "needs a Debian or Ubuntu workstation")
	}
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	pinned := pool(t, "curl curl 1", "curl libcurl 1", "glibc libc 1", "zlib zlib 1", "linux kernel 1", "linux kernel-1 1")
	today := pool(t, "curl curl 2 libc (>= 1), awk", "curl libcurl 2 zlib:any (>= 2), absent | quic", "quic quic 2",
		"glibc libc 2", "zlib zlib 2", "linux kernel 2 kernel-2 (= 2)", "linux kernel-2 2")
	for name, want := range map[string]string{
		"curl":   "curl=2 kernel=1 kernel-1=1 libc=1 libcurl=2 quic=2 zlib=2",
		"kernel": "curl=1 kernel=2 kernel-2=2 libc=1 libcurl=1 zlib=1",
		"libc":   "curl=1 kernel=1 kernel-1=1 libc=2 libcurl=1 zlib=1",
	} {
		moved, err := Move(t.Context(), c, pinned, today, func(other string) bool { return other == name })
		var got []string
		for _, p := range moved {
			got = append(got, p.Name+"="+p.Version)
		}
		if strings.Join(got, " ") != want || err != nil {
			t.Errorf("moving %s gave %v, %v; want %s", name, got, err, want)
		}
	}
}
