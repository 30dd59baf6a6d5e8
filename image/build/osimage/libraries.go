package osimage

import (
	"debug/elf"
	"fmt"
	"path/filepath"

	"keelson.dev/keelson/image/internal/tree"
)

// addLibraries adds the loader and the libraries that program needs, taken
// from the Debian root in base. A static program needs none.
func addLibraries(files tree.Tree, base, program string) error {
	binary, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("%s is not a Linux program: %w", program, err)
	}
	defer func() { _ = binary.Close() }()
	if err := addLoader(files, base, binary); err != nil {
		return err
	}
	needed, err := librariesOf(binary)
	if err != nil {
		return fmt.Errorf("read %s: %w", program, err)
	}
	for _, name := range needed {
		dest, source, err := findLibrary(base, archOf(binary), name)
		if err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
		if _, seen := files[dest]; seen {
			continue
		}
		files.Program(dest, source)
		if err := addLibraries(files, base, source); err != nil {
			return err
		}
	}
	return nil
}

func addLoader(files tree.Tree, base string, binary *elf.File) error {
	loader, err := loaderOf(binary)
	if loader == "" || err != nil {
		return err
	}
	source, err := fileIn(base, loader)
	files.Program(loader, source)
	return err
}

// LibraryDir returns where Debian keeps an architecture's libraries.
func LibraryDir(arch string) string {
	if arch == "arm64" {
		return "/usr/lib/aarch64-linux-gnu"
	}
	return "/usr/lib/x86_64-linux-gnu"
}

// findLibrary returns a library's path in the Debian root, and on this machine.
func findLibrary(base, arch, name string) (dest, source string, err error) {
	dest = filepath.Join(LibraryDir(arch), name)
	if source, err = fileIn(base, dest); err != nil {
		return "", "", fmt.Errorf("the image's Debian has no library %s; use a static build", name)
	}
	return dest, source, nil
}

// fileIn returns the file that name leads to inside root.
func fileIn(root, name string) (string, error) {
	image := Image{Layers: []string{root}}
	resolved, err := image.resolve(name)
	if err != nil {
		return "", err
	}
	file, _, found := image.lookup(resolved)
	if !found {
		return "", fmt.Errorf("the image's Debian has no %s", name)
	}
	return file, nil
}
