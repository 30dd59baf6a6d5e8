package labimages

import (
	"fmt"
	"path"
	"path/filepath"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

// addLibraries adds the loader and the libraries that program needs, taken
// from the Debian root in base. A static program needs none.
func addLibraries(files tree.Tree, base, program string) error {
	needed, err := osimage.Libraries(program)
	if err != nil {
		return fmt.Errorf("read %s: %w", program, err)
	}
	header, err := osimage.Inspect(program)
	if err != nil {
		return err
	}
	debian := osimage.Root{base}
	if header.Loader != "" {
		source, err := debian.File(header.Loader)
		if err != nil {
			return err
		}
		files.Program(header.Loader, source)
	}
	for _, name := range needed {
		dest := path.Join(osimage.LibraryDir(header.Arch), name)
		if _, seen := files[dest]; seen {
			continue
		}
		source, err := debian.File(dest)
		if err != nil {
			return fmt.Errorf("%s: the image's Debian has no library %s; use a static build", program, name)
		}
		files.Program(dest, source)
		if err := addLibraries(files, base, source); err != nil {
			return err
		}
	}
	return nil
}

// addIPTables gives kube-proxy what its default mode runs, from the Debian root in base.
func addIPTables(files, libraries tree.Tree, base, arch string) error {
	const program = "/usr/sbin/xtables-nft-multi"
	dir := path.Join(osimage.LibraryDir(arch), "xtables")
	// iptables-save needs the extension of every rule that it finds, also of those that others wrote.
	extensions, _ := filepath.Glob(filepath.Join(base, dir, "*.so")) // the pattern is valid
	names := []string{program}
	for _, extension := range extensions {
		names = append(names, path.Join(dir, filepath.Base(extension)))
	}
	for _, name := range names {
		source, err := osimage.Root{base}.File(name)
		if err != nil {
			return err
		}
		files.Program(name, source)
		if err := addLibraries(libraries, base, source); err != nil {
			return err
		}
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			files.Link("/usr/sbin/"+family+suffix, path.Base(program))
		}
	}
	return nil
}
