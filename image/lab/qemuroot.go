package lab

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/machine"
)

//go:embed guest
var guestFiles embed.FS

const (
	sshPackage   = "openssh-server"
	guestService = "keelson-lab"
	dhcpcdFile   = "/etc/dhcpcd.conf"
)

// qemuKernelArgs go before the board's own. Under emulation, page-table isolation and any clock but the TSC slow Go
// to a crawl. A busy workstation also makes the kernel's checks of its timer fail. The guest has no watchdog but
// the one that it is given: QEMU's chipset has one that may reset nothing, and the soft one would fire under load.
const qemuKernelArgs = "mitigations=off tsc=reliable no_timer_check nowatchdog init_on_alloc=0 cryptomgr.notests " +
	"module_blacklist=iTCO_wdt,softdog"

// qemuRoot is a QEMU node's whole root, ready to be written.
type qemuRoot struct {
	files osimage.Flat
	// digest changes whenever the content does.
	digest string
	disk   output.Disk
}

// buildQEMURoot builds the root that `keelson-image build` puts on a disk, with what the lab needs to reach the node.
func (b builder) buildQEMURoot(ctx context.Context, spec Spec, node machine.Node) (root qemuRoot, err error) {
	if b.Settings.OS.Kernel == board.NoKernel {
		return root, errors.New("a disk needs a kernel; set build.os.kernel to a Debian package")
	}
	boardHasSSH := slices.Contains(b.Settings.OS.Packages, sshPackage)
	b.Settings.OS.Packages = append(b.Settings.OS.Packages, sshPackage)
	b.Settings.OS.KernelArgs = append(strings.Fields(qemuKernelArgs), b.Settings.OS.KernelArgs...)
	base, err := b.collect(ctx, spec.Checkout, bootable.Extend(build.DebianRequest(b.Settings), b.Settings))
	if err != nil {
		return root, err
	}
	files, err := b.RootFiles(base)
	if err != nil {
		return root, err
	}
	if files["/etc/hosts"].Source == "" { // or it is the board's
		files.Text("/etc/hosts", node.Hosts())
	}
	if !spec.NoAddress {
		if err := fixAddress(files, node.Address); err != nil {
			return root, err
		}
	}
	own := execService(osimage.Init(b.Settings.Init), node.KeyFile())
	if !boardHasSSH { // keep the package from listening on the network
		own.Text("/etc/ssh/sshd_not_to_be_run", "")
	}
	if table := engineTable(b.engine(base)); table != "" { // a device refuses an empty drop-in
		own.Text(dropInFile, table)
	}
	own.Text("/etc/hostname", node.Name+"\n")

	if root.files, err = osimage.Flatten(base, tree.Merge(own, files)); err != nil {
		return root, err
	}
	if root.files, err = root.files.Without(spec.Remove); err != nil {
		return root, err
	}
	if err := b.noteFindings(b.CheckRoot(root.files, base)); err != nil {
		return root, err
	}
	root.disk = output.Disk{
		Board: b.Settings.Name, Loader: bootable.Loader(base, b.Settings.Arch), SlotSize: emulatedSlotSize,
	}
	root.digest, err = root.files.Digest(ctx, b.cache)
	return root, err
}

// pack writes the root as an uncompressed squashfs, to a file that lasts until Close.
func (b builder) pack(ctx context.Context, root qemuRoot) (string, error) {
	file := filepath.Join(b.Scratch, "root.squashfs")
	write := func() error { return output.Squashfs(ctx, file, root.files, output.Uncompressed) }
	if err := b.cache.Step("packing the root", write); err != nil {
		return "", err
	}
	info, err := os.Stat(file)
	if err == nil && info.Size() > emulatedSlotSize {
		err = fmt.Errorf("the root takes %d MiB and a slot has %d MiB; take something out",
			info.Size()>>20, emulatedSlotSize>>20)
	}
	return file, err
}

// execService returns the guest's end of `lab exec`.
func execService(init osimage.Init, key string) tree.Tree {
	files := tree.Tree{}
	add := func(dest, name string, mode fs.FileMode) {
		text, _ := guestFiles.ReadFile(path.Join("guest", name)) // it is embedded
		files[dest] = tree.Node{Mode: mode, Text: string(text)}
	}
	add("/usr/libexec/keelson-lab/serve", "serve", 0o755)
	add("/etc/keelson-lab/sshd_config", "sshd_config", 0o644)
	files["/etc/keelson-lab/key"] = tree.Node{Mode: 0o600, Source: key}
	files["/etc/keelson-lab/key.pub"] = tree.Node{Mode: 0o644, Source: key + ".pub"}
	link, service := osimage.EnablingLink(init, guestService)
	files.Link(link, service)
	if init == osimage.OpenRC {
		add(service, guestService+".openrc", 0o755)
	} else {
		add(service, guestService+".service", 0o644)
	}
	return files
}

// fixAddress has dhcpcd give the address to whichever interface it manages.
// The lines come first, since after an "interface" line they would be for that one alone.
func fixAddress(root tree.Tree, address netip.Addr) error {
	config := root[dhcpcdFile]
	if config.Source != "" {
		text, err := os.ReadFile(config.Source)
		if err != nil {
			return err
		}
		config.Text = string(text)
	}
	gateway := machine.Gateway()
	root.Text(dhcpcdFile, fmt.Sprintf("static ip_address=%s/%d\nstatic routers=%s\n"+
		"static domain_name_servers=%[3]s\nnoarp\n\n%s",
		address, gateway.Bits(), gateway.Addr(), config.Text))
	return nil
}
