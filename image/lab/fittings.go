package lab

import (
	"embed"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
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

// fittings are what a board needs to be a QEMU node.
func fittings(node machine.Node) build.Fittings {
	return build.Fittings{
		Packages: []string{sshPackage},
		// Under emulation, page-table isolation and any clock but the TSC slow Go to a crawl.
		// A busy workstation also makes the kernel's checks of its timer fail.
		KernelArgs: []string{"mitigations=off", "tsc=reliable", "no_timer_check", "nowatchdog", "init_on_alloc=0", "cryptomgr.notests"},
		Files: func(settings board.Settings, engine string, root tree.Tree) (tree.Tree, error) {
			files := execService(osimage.Init(settings.Init), node.KeyFile())
			if !slices.Contains(settings.OS.Packages, sshPackage) {
				disableSSHService(files)
			}
			files.Text(dropInFile, engineTable(engine))
			files.Text("/etc/hostname", node.Name+"\n")
			if root["/etc/hosts"].Source == "" { // or it is the board's
				root.Text("/etc/hosts", node.Hosts())
			}
			return files, fixAddress(root, node.Address)
		},
	}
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

// disableSSHService keeps the package from listening on the network.
func disableSSHService(files tree.Tree) { files.Text("/etc/ssh/sshd_not_to_be_run", "") }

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
	root.Text(dhcpcdFile, fmt.Sprintf("static ip_address=%s/%d\nstatic routers=%s\nstatic domain_name_servers=%[3]s\nnoarp\n\n%s",
		address, gateway.Bits(), gateway.Addr(), config.Text))
	return nil
}
