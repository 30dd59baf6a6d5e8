// Package bootable adds what a Debian root needs to boot on hardware of its
// own: a kernel, GRUB, a network, and somewhere to write.
package bootable

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

var (
	//go:embed files/preinit
	preinit string
	//go:embed files/dhcpcd.conf
	dhcpcdConfig string
)

const (
	preinitPath = "/usr/libexec/keelson/preinit"
	loaderDir   = "/usr/lib/keelson"
	// volatilePaths lists the folders that each boot starts empty.
	volatilePaths = "/usr/share/keelson/volatile-paths"

	grubModules = "part_gpt fat squash4 normal configfile loadenv linux gzio regexp probe " +
		"test echo sleep reboot boot efi_gop"
)

type platform struct{ grubFormat, loader, stub, console string }

func platformOf(arch string) platform {
	const stubs = "/usr/lib/systemd/boot/efi/"
	if arch == "arm64" {
		return platform{"arm64-efi", "BOOTAA64.EFI", stubs + "linuxaa64.efi.stub", ""} // the firmware names the console
	}
	return platform{"x86_64-efi", "BOOTX64.EFI", stubs + "linuxx64.efi.stub", "console=tty0 console=ttyS0,115200"}
}

// Extend returns the request with the packages for the board's hardware.
func Extend(r debian.Request, s board.Settings) debian.Request {
	r.Packages = slices.Concat(r.Packages, []string{"ca-certificates", "dhcpcd", "e2fsprogs", "fdisk", "udev"})
	if s.OS.Kernel == board.NoKernel {
		return r
	}
	p := platformOf(s.Arch)
	r.Packages = append(r.Packages, s.OS.Kernel, "initramfs-tools", "grub-efi-"+s.Arch+"-bin",
		"dmsetup", "systemd-boot-efi", // for the verified root
		"age", "cryptsetup-bin", "libtss2-rc0t64", "systemd-cryptsetup", "tpm2-tools") // for encrypted data
	r.Setup = initramfsSetup()
	// A signed GRUB is made later from the same modules. Debian's ready-made ones are of no use.
	r.Customize = fmt.Sprintf(`mkdir -p "$1%[1]s" && chroot "$1" grub-mkimage -O %[2]s -p /grub -o %[1]s/%[3]s %[4]s`+
		` && rm -rf "$1/usr/lib/grub/%[2]s/monolithic"`,
		loaderDir, p.grubFormat, p.loader, grubModules)
	return r
}

// Loader returns the unsigned GRUB's EFI program, in a root that has a kernel.
func Loader(base, arch string) string { return filepath.Join(base, loaderDir, platformOf(arch).loader) }

// iscsiRecords are kept in memory. They describe sessions, which end with the
// boot, and one that a power cut has torn fails later commands.
const iscsiRecords = "/var/lib/iscsi/nodes\n/var/lib/iscsi/send_targets\n"

// correctScripts mends what Debian ships for OpenRC.
func correctScripts(files tree.Tree, base string) {
	// Otherwise the console gets a root shell with no password, when a check of a disk or a reboot fails.
	const forced, asking = "sulogin --force", "sulogin"
	for _, fix := range []struct{ file, from, to string }{
		// Otherwise the service always seems stopped, and the network plugin cannot stop it.
		{"/etc/init.d/dhcpcd", "PIDFILE=/var/run/dhcpcd.pid", "PIDFILE=/run/dhcpcd/pid"},
		{"/etc/init.d/checkfs.sh", forced, asking},
		{"/etc/init.d/checkroot.sh", forced, asking},
		{"/etc/inittab", forced, asking},
	} {
		info, statErr := os.Stat(filepath.Join(base, fix.file))
		if text, err := os.ReadFile(filepath.Join(base, fix.file)); err == nil && statErr == nil {
			files[fix.file] = tree.Node{Mode: info.Mode(), Text: strings.ReplaceAll(string(text), fix.from, fix.to)}
		}
	}
}

// Files returns what to lay over the root in base, which is from an extended request.
func Files(base string, s board.Settings) (tree.Tree, error) {
	files := tree.Tree{}
	files[preinitPath] = tree.Node{Mode: 0o755, Text: preinit}
	files.Text("/usr/share/keelson/persistent-paths",
		strings.Join(append(osimage.PersistentPaths(), s.OS.Persistent...), "\n")+"\n")
	if err := addEncryption(files, base, s); err != nil {
		return nil, err
	}
	files.Text(volatilePaths, "")
	files.Text("/etc/dhcpcd.conf", dhcpcdConfig)
	files.Text("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
	files.Link("/etc/mtab", "/proc/mounts") // which the init system would make, on a root that it could write to
	files.Dir("/persistent")
	files.Dir("/boot/efi")
	if _, err := os.Stat(filepath.Join(base, "etc/iscsi")); err == nil {
		files.Link("/etc/iscsi/initiatorname.iscsi", "/var/lib/iscsi/initiatorname.iscsi") // each device's own
		files.Text(volatilePaths, iscsiRecords)
	}
	if s.Init == string(osimage.OpenRC) {
		files.Text("/etc/rc.conf.d/keelson.conf", "rc_cgroup_mode=unified\n")
		correctScripts(files, base)
	}
	if s.OS.Kernel == board.NoKernel {
		return files, nil
	}
	release, err := kernelRelease(base)
	if err != nil {
		return nil, err
	}
	addShutdownNote(files, osimage.Init(s.Init))
	files.Text(BootConfig, bootConfig(release, kernelArguments(s))) // which a [Chain] replaces
	return files, nil
}
