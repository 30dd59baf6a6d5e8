package build

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
)

const kubeadm = "kubeadm"

func (b *builder) programOptions() programs.Options {
	return programs.Options{Kubernetes: b.settings.Kubernetes, Dir: b.settings.Programs.Dir, Arch: b.settings.Arch}
}

// programNames lists what runs outside containers, by the services that the components keep.
func (b *builder) programNames(n needs) []string {
	var names []string
	if !n.complete || slices.Contains(n.services, "containerd") {
		names = append(names, "containerd", "containerd-shim-runc-v2", "ctr", "runc")
	}
	if !n.complete || slices.Contains(n.services, "kubelet") {
		names = append(names, "kubelet", "kubectl")
	}
	if b.wants(kubeadm) {
		names = append(names, kubeadm)
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(b.settings.Programs.Omit, name) })
}

// addPrograms also adds the folders that they cannot make on a read-only root.
func (b *builder) addPrograms(ctx context.Context, n needs) error {
	store, err := programs.NewStore(b.cache, b.programOptions())
	if err != nil {
		return err
	}
	names := b.programNames(n)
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
		b.parts.programs.Dir(dir)
	}
	// A runc that comes with its own libseccomp needs a newer one than Debian's.
	const seccomp = "libseccomp.so.2"
	if own := filepath.Join(filepath.Dir(paths["runc"]), "..", "lib", seccomp); paths["runc"] != "" && exists(own) {
		return b.addProgram(ctx, path.Join(osimage.LibraryDir(b.settings.Arch), seccomp), own, "")
	}
	return nil
}

func (b *builder) addProgram(ctx context.Context, dest, file, version string) error {
	b.parts.programs.Program(dest, file)
	return b.recordFile(ctx, lockfile.Input{Kind: lockfile.Program, Name: path.Base(dest), Version: version}, file)
}

// warnOfDynamicPrograms is for an image that goes on a root whose C library is unknown.
func (b *builder) warnOfDynamicPrograms() {
	var names []string
	for _, dest := range b.parts.programs.Below("/usr/bin").Paths() {
		if program, err := osimage.Inspect(b.parts.programs[dest].Source); err == nil && program.Dynamic {
			names = append(names, path.Base(dest))
		}
	}
	if len(names) > 0 {
		b.cache.Note(fmt.Sprintf("dynamically linked, so the root must have their C library: %s", strings.Join(names, ", ")))
	}
}
