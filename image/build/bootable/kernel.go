package bootable

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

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
