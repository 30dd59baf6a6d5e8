//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/test/scenario"
)

// Emulation is too slow for so many boots, so the root's programs run on this machine's kernel.
func TestSealedCutAfterEveryCommand(t *testing.T) {
	w := newSealedWorkshop(t, noKubernetes)
	w.build(t, "root.squashfs")
	enter, err := filepath.Abs("testdata/sealed/enter")
	scenario.Must(t, err)
	said := w.shell(t, `unshare --mount "$1" root.squashfs "$2" cuts`, enter, w.tpmOnTerminal(t))
	if t.Log(said); !regexp.MustCompile(`first_boot: \d\d cuts\nfactory_reset: \d\d cuts`).MatchString(said) {
		t.Error("too few commands were counted")
	}
}

// tpmOnTerminal returns a character device that a software TPM answers on.
func (w workshop) tpmOnTerminal(t *testing.T) string {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	scenario.Must(t, err)
	defer func() { _ = master.Close() }()
	scenario.Must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	scenario.Must(t, err)
	name := fmt.Sprint("/dev/pts/", number)
	held, err := os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0) // or swtpm would end with its first client
	scenario.Must(t, err)
	w.shell(t, `stty -F "$1" raw -echo; mkdir tpm`, name)
	swtpm := (&box{w: w}).command("swtpm", "chardev", "--tpm2", "--fd", "3", "--tpmstate", "dir="+w.path("tpm"),
		"--flags", "not-need-init,startup-clear")
	swtpm.ExtraFiles = []*os.File{master}
	scenario.Must(t, swtpm.Start())
	t.Cleanup(func() { _, _, _ = swtpm.Process.Kill(), swtpm.Wait(), held.Close() })
	return name
}
