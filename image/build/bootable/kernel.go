package bootable

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/board"
)

// The names of these files end in the kernel's release.
const (
	kernelPrefix = "/boot/vmlinuz-"
	initrdPrefix = "/boot/initrd.img-"
)

func kernelArguments(s board.Settings) string {
	own := "ro rootfstype=squashfs panic=10 init=" + preinitPath + " " + platformOf(s.Arch).console
	return strings.Join(slices.Concat(strings.Fields(own), s.OS.KernelArgs), " ")
}

func bootConfig(release, arguments string) string {
	return fmt.Sprintf("set keelson_kernel='%s'\nset keelson_initrd='%s'\nset keelson_args='%s'\n",
		kernelPrefix+release, initrdPrefix+release, arguments)
}

func kernelRelease(base string) (string, error) {
	kernels, err := fs.Glob(os.DirFS(base), "boot/vmlinuz-*")
	if err != nil || len(kernels) != 1 {
		return "", fmt.Errorf("the root has %d kernels in /boot and needs one; check build.os.kernel and build.os.packages",
			len(kernels))
	}
	return strings.TrimPrefix(kernels[0], "boot/vmlinuz-"), nil
}

// MissingModules returns those of the modules that the root's kernel neither has nor has built in.
func MissingModules(base string, modules []string) ([]string, error) {
	release, err := kernelRelease(base)
	if err != nil {
		return nil, err
	}
	spell := func(name string) string { return strings.ReplaceAll(name, "-", "_") }
	present := map[string]bool{}
	for _, list := range []string{"modules.dep", "modules.builtin"} {
		text, err := os.ReadFile(filepath.Join(base, "usr/lib/modules", release, list))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			file, _, _ := strings.Cut(line, ".ko")
			present[spell(path.Base(file))] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(modules), func(name string) bool { return present[spell(name)] }), nil
}
