//go:build e2e

package scenario

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
)

// BigFolder is like t.TempDir, but not in /tmp, which is often in memory. It needs root.
func BigFolder(t *testing.T) string {
	t.Helper()
	needRoot(t)
	dir, err := os.MkdirTemp("/var/tmp", "keelson-test-")
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("KEELSON_KEEP") != "" {
			t.Log("kept:", dir)
			return
		}
		Must(t, os.RemoveAll(dir))
	})
	return dir
}

// PlainDebian returns a root of the test's own, as mmdebstrap makes it with
// what the manual says that a root must have, and with nothing of Keelson's.
func PlainDebian(t *testing.T, init osimage.Init) string {
	t.Helper()
	packages := "containernetworking-plugins,iptables,iproute2,kmod,mount,jq,systemd-sysv,dbus"
	if init == osimage.OpenRC {
		packages = strings.Replace(packages, "systemd-sysv,dbus", "openrc,sysvinit-core", 1)
	}
	root := filepath.Join(BigFolder(t), "root")
	c, err := cache.Default(os.Stderr)
	Must(t, err)
	dir, err := c.Get(t.Context(), cache.Entry{
		Key:   cache.Key("layers/plain-debian", debian.Suite, packages),
		Doing: "installing a plain Debian",
		Fill: func(ctx context.Context, dir string) error {
			cmd := exec.CommandContext(ctx, "mmdebstrap", "--variant=essential", "--include="+packages,
				"--dpkgopt=force-unsafe-io", debian.Suite, filepath.Join(dir, "root.tar"))
			if mirror := os.Getenv("KEELSON_DEBIAN_MIRROR"); mirror != "" {
				cmd.Args = append(cmd.Args, mirror)
			}
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			return run.Quiet(cmd)
		},
	})
	Must(t, err)
	// The lab gives a node its own identity where these files are blank.
	const unpack = `mkdir "$1"; tar -C "$1" -xf "$2/root.tar"; cd "$1/etc"; ` +
		`rm -f machine-id hostname hosts resolv.conf; touch machine-id hostname hosts resolv.conf`
	Must(t, run.Quiet(exec.CommandContext(t.Context(), "sh", "-ec", unpack, "sh", root, dir)))
	return root
}
