package bootable

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

//go:embed files/signed-grub.cfg
var signedGRUBConfig string

const (
	// signedModules has nothing that boots a kernel or a configuration from a disk.
	signedModules = "part_gpt fat squash4 gzio tar memdisk loopback normal loadenv regexp test true echo sleep reboot " +
		"chain boot pgp gcry_rsa gcry_sha256"
	// The root's own grub-mkimage matches its modules. It runs with the folder $2 as its /tmp.
	runMkimage = `root=$1 && mount --bind "$2" "$root/tmp" && shift 2 && exec chroot "$root" grub-mkimage "$@"`
)

// Loader returns the file of GRUB's EFI program for a disk. With a key, its script is built in and it is signed.
func (c Chain) Loader(ctx context.Context) (string, error) {
	if c.key == nil || c.forUBoot() {
		return Loader(c.base, c.settings.Arch), nil
	}
	memdisk, err := archiveOf(tree.Tree{"/grub.cfg": {Mode: 0o644, Text: signedGRUBConfig}})
	if err != nil {
		return "", err
	}
	p, dir, inputs := platformOf(c.settings.Arch), filepath.Join(c.scratch, "grub"), tree.Tree{}
	inputs.Text("/memdisk", string(memdisk))
	inputs.Text("/key", string(c.key.OpenPGPKey()))
	// A prefix without a device makes the boot partition GRUB's root. Left to itself, it would take a script from there.
	inputs.Text("/early.cfg", "set prefix=(memdisk)\nnormal (memdisk)/grub.cfg\n")
	if err := inputs.WriteDir(dir); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "unshare", append([]string{
		"--mount", "sh", "-c", runMkimage, "sh", c.base, dir, "--format=" + p.grubFormat, "--output=/tmp/" + p.loader,
		"--memdisk=/tmp/memdisk", "--prefix=/grub", "--config=/tmp/early.cfg", "--pubkey=/tmp/key",
		"--disable-shim-lock",
	}, strings.Fields(signedModules)...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	if err := run.Quiet(cmd); err != nil {
		return "", fmt.Errorf("build GRUB: %w", err)
	}
	loader := filepath.Join(dir, p.loader)
	if err := c.key.SignEFI(ctx, loader); err != nil {
		return "", fmt.Errorf("sign GRUB: %w", err)
	}
	return loader, nil
}
