// Package testenv finds what tests need from outside the repository. A test
// that lacks something is skipped, or fails if CI is "true".
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// programsVariable names the folder that contains etcd, containerd and the like.
const programsVariable = "KEELSON_TEST_PROGRAMS"

// Program returns the absolute path of an outside program.
func Program(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv(programsVariable)
	if dir == "" {
		Skip(t, "this test needs %s, and %s is not set: `make test` fetches it", name, programsVariable)
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		Skip(t, "this test needs %s: `make test` fetches it (%v)", name, err)
	}
	return path
}

// Root lets the test go on only as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Skip(t, "this test needs root: run `sudo make test`")
	}
}

// Skip ends a test that cannot run here. Say what is missing and how to get it.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}
