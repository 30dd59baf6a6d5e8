package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/doctor"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

// DebianRequest is a board's Debian without what hardware needs, which [bootable.Extend] adds.
func DebianRequest(s board.Settings) debian.Request {
	packages := []string{
		"containernetworking-plugins", "conntrack", "iproute2", "iptables", "kmod", "libseccomp2", "mount", "nftables",
		"curl", "jq", "procps", // for looking around
	}
	if osimage.Init(s.Init) == osimage.OpenRC {
		packages = append(packages, "openrc", "sysvinit-core")
	} else {
		packages = append(packages, "systemd", "systemd-sysv", "dbus")
	}
	request := debian.Request{Arch: s.Arch, Packages: union(packages, s.OS.Packages), Mirror: s.OS.Mirror}
	return withPluginPackages(request, s)
}

// RootFolders are the mount points, and those that pods mount and the journal writes to.
func (b *Builder) RootFolders() tree.Tree {
	files := tree.Tree{}
	// The kubelet cannot make a missing one, such as /etc/multipath for KubeVirt's SCSI reservations.
	mounted := []string{"/etc/multipath", "/etc/ssl/certs", "/usr/lib/modules", "/var/log/journal"}
	for _, dir := range slices.Concat(osimage.PersistentPaths(), b.Settings.OS.Persistent, mounted) {
		files.Dir(dir)
	}
	return files
}

// choosePackages takes the lock file's packages, or else those of the mirror today.
func (b *Builder) choosePackages(ctx context.Context) (packages []debian.Package, err error) {
	request := bootable.Extend(DebianRequest(b.Settings), b.Settings)
	switch {
	case b.moving != nil:
		packages, err = b.movePackages(ctx, request)
	case b.pins != nil:
		packages = debian.AtMirror(pinnedPackages(b.pins), request.Mirror)
	case b.offline:
		err = errors.New("an offline build needs Debian's packages pinned; with the network, first run: " + b.lockCommand)
	default:
		packages, err = debian.Resolve(ctx, b.cache, request)
	}
	if err != nil {
		return nil, err
	}
	b.RecordPackages(packages)
	for _, name := range request.Packages {
		switch {
		case slices.ContainsFunc(packages, func(p debian.Package) bool { return p.Name == name }):
		case b.pins != nil && b.moving == nil:
			return nil, b.stale([]string{"deb " + name + " is not pinned"})
		default:
			return nil, fmt.Errorf("build.os.packages: %s is a virtual package; name one that provides it", name)
		}
	}
	return packages, nil
}

func pinnedPackages(pins lockfile.Inputs) (packages []debian.Package) {
	for _, pin := range pins.Of(lockfile.Deb) {
		packages = append(packages, debian.Package{
			Name: pin.Name, Version: pin.Version, URL: pin.URL, SHA256: strings.TrimPrefix(pin.Digest, sha256Prefix),
		})
	}
	return packages
}

// forgetUnused drops the pins of packages that the board no longer asks for, so that the SBOM is true.
func (b *Builder) forgetUnused(base string) error {
	installed, err := debian.Installed(base)
	b.inputs = slices.DeleteFunc(b.inputs, func(input lockfile.Input) bool {
		return input.Kind == lockfile.Deb && !slices.Contains(installed, input.Name)
	})
	return err
}

// RecordPackages counts Debian's packages among the image's inputs, for the lock file and the SBOM.
func (b *Builder) RecordPackages(packages []debian.Package) {
	for _, p := range packages {
		b.record(lockfile.Input{Kind: lockfile.Deb, Name: p.Name, Version: p.Version, URL: p.URL}, p.SHA256)
	}
}

// CheckRoot returns [Findings] for what the components need and a whole root lacks. base is its Debian.
func (b *Builder) CheckRoot(root osimage.Flat, base string) error {
	var faults []error
	for _, service := range b.Needs.services {
		_, unit := osimage.EnablingLink(b.init(), service)
		if !root.Has(unit) && !root.Has("/etc/systemd/system/"+service+".service") && !root.Has("/etc/init.d/"+service) {
			faults = append(faults, fmt.Errorf("the board needs the service %s, and the root has no %s; "+
				"add its package to build.os.packages, or the file to build.files", service, unit))
		}
	}
	for _, program := range b.Needs.programs {
		if !slices.ContainsFunc(doctor.ProgramPaths(program), root.Has) {
			faults = append(faults, fmt.Errorf("the board needs the program %s; "+
				"add its package to build.os.packages, or the file to build.files", program))
		}
	}
	b.warnOfReadOnlyFolders(b.Needs.writable)
	if b.Settings.OS.Kernel == board.NoKernel {
		return findings(faults...)
	}
	missing, err := bootable.MissingModules(base, b.Needs.modules)
	if len(missing) > 0 {
		err = fmt.Errorf("the board needs kernel modules that %s lacks: %s; choose another build.os.kernel",
			b.Settings.OS.Kernel, strings.Join(missing, ", "))
	}
	return findings(append(faults, err)...)
}

// warnOfReadOnlyFolders does not refuse, since the board may mount a disk there.
func (b *Builder) warnOfReadOnlyFolders(folders []string) {
	writable := slices.Concat(osimage.PersistentPaths(), b.Settings.OS.Persistent, []string{"/run"})
	for _, folder := range folders {
		if !slices.ContainsFunc(writable, func(dir string) bool { return strings.HasPrefix(folder+"/", dir+"/") }) {
			b.cache.Note(fmt.Sprintf("the board writes to %s, which is read-only: mount something there, "+
				"or add it to build.os.persistent", folder))
		}
	}
}
