package build

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
)

const kubeadm = "kubeadm"

// ProgramOptions says where a board's programs come from.
func ProgramOptions(s board.Settings) programs.Options {
	return programs.Options{Kubernetes: s.Kubernetes, Dir: s.Programs.Dir, Arch: s.Arch}
}

// programNames lists what runs outside containers, by the services that the components keep.
func (b *Builder) programNames() []string {
	var names []string
	if !b.Needs.Complete || slices.Contains(b.Needs.services, "containerd") {
		names = append(names, "containerd", "containerd-shim-runc-v2", "ctr", "runc")
	}
	if !b.Needs.Complete || slices.Contains(b.Needs.services, "kubelet") {
		names = append(names, "kubelet", "kubectl")
	}
	if b.wants(kubeadm) {
		names = append(names, kubeadm)
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(b.Settings.Programs.Omit, name) })
}

// AddPrograms adds the programs that run outside containers, also those of older versions of Kubernetes, and the
// folders that they cannot make on a read-only root.
func (b *Builder) AddPrograms(ctx context.Context) error {
	store, err := programs.NewStore(b.cache, ProgramOptions(b.Settings))
	if err != nil {
		return err
	}
	names := b.programNames()
	paths, err := store.Get(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := b.checkArch(paths[name]); err != nil {
			return err
		}
		if err := b.addProgram(ctx, "/usr/bin/"+name, paths[name], store.Version(name)); err != nil {
			return err
		}
	}
	for _, dir := range []string{"/etc/kubernetes", "/etc/cni/net.d", "/opt/cni/bin"} {
		b.Parts.Programs.Dir(dir)
	}
	// A runc that comes with its own libseccomp needs a newer one than Debian's.
	const seccomp = "libseccomp.so.2"
	if own := filepath.Join(filepath.Dir(paths["runc"]), "..", "lib", seccomp); paths["runc"] != "" && exists(own) {
		if err := b.addProgram(ctx, path.Join(osimage.LibraryDir(b.Settings.Arch), seccomp), own, ""); err != nil {
			return err
		}
	}
	return b.addOlderVersions(ctx)
}

func (b *Builder) addProgram(ctx context.Context, dest, file, version string) error {
	b.Parts.Programs.Program(dest, file)
	return b.recordFile(ctx, lockfile.Input{Kind: lockfile.Program, Name: path.Base(dest), Version: version}, file)
}

// warnOfDynamicPrograms is for an image that goes on a root whose C library is unknown.
func (b *Builder) warnOfDynamicPrograms() {
	var names []string
	for _, dest := range b.Parts.Programs.Below("/usr/bin").Paths() {
		if program, err := osimage.Inspect(b.Parts.Programs[dest].Source); err == nil && program.Loader != "" {
			names = append(names, path.Base(dest))
		}
	}
	if len(names) > 0 {
		b.cache.Note(fmt.Sprintf("dynamically linked, so the root must have their C library: %s", strings.Join(names, ", ")))
	}
}
