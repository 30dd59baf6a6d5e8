// Package bootargs reads what the boot loader has said about this boot.
package bootargs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// signedBoot is from the initramfs. The arguments of a signed kernel image are fixed, so it has the slot and the trial.
const signedBoot = "/run/keelson-boot/arguments"

// Read returns the kernel's arguments and those of a signed boot, on the device whose / is at root.
func Read(root string) ([]string, error) {
	line, err := os.ReadFile(filepath.Join("/", root, "/proc/cmdline"))
	if err != nil {
		return nil, err
	}
	more, err := os.ReadFile(filepath.Join("/", root, signedBoot))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return strings.Fields(string(line) + " " + string(more)), nil
}
