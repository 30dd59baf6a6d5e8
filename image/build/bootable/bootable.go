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

	initramfsSetup = `cd "$1" && mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools/modules.d &&
printf 'RESUME=none\nFSTYPE=squashfs\nCOMPRESS=gzip\n' >etc/initramfs-tools/conf.d/keelson &&
echo squashfs >usr/share/initramfs-tools/modules.d/keelson`
	grubModules = "part_gpt fat squash4 normal configfile loadenv linux gzio regexp probe " +
		"test echo sleep reboot boot efi_gop"
)

type platform struct{ grubFormat, loader, console string }

func platformOf(arch string) platform {
	if arch == "arm64" {
		return platform{"arm64-efi", "BOOTAA64.EFI", ""} // the firmware names the console
	}
	return platform{"x86_64-efi", "BOOTX64.EFI", "console=tty0 console=ttyS0,115200"}
}

// Extend returns the request with the packages for the board's hardware.
func Extend(r debian.Request, s board.Settings) debian.Request {
	r.Packages = slices.Concat(r.Packages, []string{"ca-certificates", "dhcpcd", "e2fsprogs", "fdisk", "udev"})
	if s.OS.Kernel == board.NoKernel {
		return r
	}
	p := platformOf(s.Arch)
	r.Packages = append(r.Packages, s.OS.Kernel, "initramfs-tools", "grub-efi-"+s.Arch+"-bin")
	r.Setup = initramfsSetup
	r.Customize = fmt.Sprintf(`mkdir -p "$1%[1]s" && chroot "$1" grub-mkimage -O %[2]s -p /grub -o %[1]s/%[3]s %[4]s`+
		` && rm -r "$1/usr/lib/grub/%[2]s"`,
		loaderDir, p.grubFormat, p.loader, grubModules)
	return r
}

// Loader returns GRUB's EFI program, in a root that has a kernel.
func Loader(base, arch string) string { return filepath.Join(base, loaderDir, platformOf(arch).loader) }

// iscsiRecords are kept in memory. They describe sessions, which end with the
// boot, and one that a power cut has torn fails later commands.
const iscsiRecords = "/var/lib/iscsi/nodes\n/var/lib/iscsi/send_targets\n"

// correctDHCPCDScript has Debian's script look where dhcpcd keeps its PID. Otherwise the service
// always seems stopped, and the network plugin cannot stop it.
func correctDHCPCDScript(files tree.Tree, base string) {
	const script = "/etc/init.d/dhcpcd"
	if text, err := os.ReadFile(filepath.Join(base, script)); err == nil {
		corrected := strings.Replace(string(text), "PIDFILE=/var/run/dhcpcd.pid", "PIDFILE=/run/dhcpcd/pid", 1)
		files[script] = tree.Node{Mode: 0o755, Text: corrected}
	}
}

// Files returns what to lay over the root in base, which is from an extended request.
func Files(base string, s board.Settings) (tree.Tree, error) {
	files := tree.Tree{}
	files[preinitPath] = tree.Node{Mode: 0o755, Text: preinit}
	files.Text("/usr/share/keelson/persistent-paths",
		strings.Join(append(osimage.PersistentPaths(), s.OS.Persistent...), "\n")+"\n")
	if err := addEncryption(files, base, s.Protections); err != nil {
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
		correctDHCPCDScript(files, base)
	}
	if s.OS.Kernel == board.NoKernel {
		return files, nil
	}
	release, err := kernelRelease(base)
	if err != nil {
		return nil, err
	}
	own := "ro rootfstype=squashfs panic=10 init=" + preinitPath + " " + platformOf(s.Arch).console
	args := slices.Concat(strings.Fields(own), s.OS.KernelArgs)
	files.Text("/boot/keelson.cfg", fmt.Sprintf("set keelson_kernel='/boot/vmlinuz-%[1]s'\n"+
		"set keelson_initrd='/boot/initrd.img-%[1]s'\nset keelson_args='%[2]s'\n",
		release, strings.Join(args, " ")))
	return files, nil
}
