package osimage

import (
	"path"
	"path/filepath"

	"keelson.dev/keelson/image/internal/tree"
)

// addIPTables gives kube-proxy what its default mode runs, from the Debian root in base.
func addIPTables(files, libraries tree.Tree, base, arch string) error {
	const program = "/usr/sbin/xtables-nft-multi"
	dir := path.Join(LibraryDir(arch), "xtables")
	// iptables-save needs the extension of every rule that it finds, also of those that others wrote.
	extensions, _ := filepath.Glob(filepath.Join(base, dir, "*.so")) // the pattern is valid
	names := []string{program}
	for _, extension := range extensions {
		names = append(names, path.Join(dir, filepath.Base(extension)))
	}
	for _, name := range names {
		source, err := fileIn(base, name)
		if err != nil {
			return err
		}
		files.Program(name, source)
		if err := addLibraries(libraries, base, source); err != nil {
			return err
		}
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, verb := range []string{"", "-save", "-restore"} {
			files.Link("/usr/sbin/"+family+verb, path.Base(program))
		}
	}
	return nil
}
