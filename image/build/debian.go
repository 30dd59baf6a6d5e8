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

// debianRequest is the root without what a machine's own hardware needs.
func (b *builder) debianRequest() debian.Request {
	packages := []string{
		"containernetworking-plugins", "conntrack", "iproute2", "iptables", "kmod", "libseccomp2", "mount", "nftables",
		"curl", "jq", "procps", // for looking around
	}
	if b.init() == osimage.OpenRC {
		packages = append(packages, "openrc", "sysvinit-core")
	} else {
		packages = append(packages, "systemd", "systemd-sysv", "dbus")
	}
	return debian.Request{Arch: b.settings.Arch, Packages: union(packages, b.settings.OS.Packages), Mirror: b.settings.OS.Mirror}
}

// rootFolders are the mount points, and those that pods mount and the journal writes to.
func (b *builder) rootFolders() tree.Tree {
	files := tree.Tree{}
	// The kubelet cannot make a missing one, such as /etc/multipath for KubeVirt's SCSI reservations.
	mounted := []string{"/etc/multipath", "/etc/ssl/certs", "/usr/lib/modules", "/var/log/journal"}
	for _, dir := range slices.Concat(osimage.PersistentPaths(), b.settings.OS.Persistent, mounted) {
		files.Dir(dir)
	}
	return files
}

// choosePackages takes the lock file's packages, or else those of the mirror today.
func (b *builder) choosePackages(ctx context.Context) (packages []debian.Package, err error) {
	request := bootable.Extend(b.debianRequest(), b.settings)
	switch {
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
	b.recordPackages(packages)
	for _, name := range request.Packages {
		switch {
		case slices.ContainsFunc(packages, func(p debian.Package) bool { return p.Name == name }):
		case b.pins != nil:
			return nil, b.stale([]string{"deb " + name + " is not pinned"})
		default:
			return nil, fmt.Errorf("build.os.packages: %s is a virtual package; name one that provides it", name)
		}
	}
	return packages, nil
}

func pinnedPackages(pins lockfile.Inputs) (packages []debian.Package) {
	for _, pin := range pins.Of(lockfile.Deb) {
		packages = append(packages, debian.Package{Name: pin.Name, Version: pin.Version, URL: pin.URL, SHA256: strings.TrimPrefix(pin.Digest, sha256Prefix)})
	}
	return packages
}

// forgetUnused drops the pins of packages that the board no longer asks for, so that the SBOM is true.
func (b *builder) forgetUnused(base string) error {
	installed, err := debian.Installed(base)
	b.inputs = slices.DeleteFunc(b.inputs, func(input lockfile.Input) bool {
		return input.Kind == lockfile.Deb && !slices.Contains(installed, input.Name)
	})
	return err
}

func (b *builder) recordPackages(packages []debian.Package) {
	for _, p := range packages {
		b.record(lockfile.Input{Kind: lockfile.Deb, Name: p.Name, Version: p.Version, URL: p.URL}, p.SHA256)
	}
}

// checkRoot finds what the components would wait for on every device, for ever.
func (b *builder) checkRoot(root osimage.Flat, base string, n needs) error {
	var faults []error
	for _, service := range n.services {
		_, unit := osimage.EnablingLink(b.init(), service)
		if !root.Has(unit) && !root.Has("/etc/systemd/system/"+service+".service") && !root.Has("/etc/init.d/"+service) {
			faults = append(faults, fmt.Errorf("the board needs the service %s, and the root has no %s; add its package to build.os.packages, or the file to build.files", service, unit))
		}
	}
	for _, program := range n.programs {
		if !slices.ContainsFunc(doctor.ProgramPaths(program), root.Has) {
			faults = append(faults, fmt.Errorf("the board needs the program %s; add its package to build.os.packages, or the file to build.files", program))
		}
	}
	b.warnOfReadOnlyFolders(n.writable)
	if b.settings.OS.Kernel == board.NoKernel {
		return errors.Join(faults...)
	}
	missing, err := bootable.MissingModules(base, n.modules)
	if len(missing) > 0 {
		err = fmt.Errorf("the board needs kernel modules that %s lacks: %s; choose another build.os.kernel", b.settings.OS.Kernel, strings.Join(missing, ", "))
	}
	return errors.Join(append(faults, err)...)
}

// warnOfReadOnlyFolders does not refuse, since the board may mount a disk there.
func (b *builder) warnOfReadOnlyFolders(folders []string) {
	writable := slices.Concat(osimage.PersistentPaths(), b.settings.OS.Persistent, []string{"/run"})
	for _, folder := range folders {
		if !slices.ContainsFunc(writable, func(dir string) bool { return strings.HasPrefix(folder+"/", dir+"/") }) {
			b.cache.Note(fmt.Sprintf("the board writes to %s, which is read-only: mount something there, or add it to build.os.persistent", folder))
		}
	}
}
