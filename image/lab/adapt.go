package lab

import (
	"embed"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/machine"
)

//go:embed 10-lab.toml
var dropIn string

// An engine's table is added only where that engine runs, since a table enables its plugin.
//
//go:embed engines
var engineTables embed.FS

const dropInFile = "/etc/keelson/config.d/10-lab.toml"

// engineTable goes to every kind of node, since one node's settings become the whole cluster's.
func engineTable(engine string) string {
	table, _ := engineTables.ReadFile("engines/" + engine + ".toml") // a vendor's engine has none
	return string(table)
}

// adapt returns the lab's layer of the image: a config drop-in, and masks for
// the services that would act on the shared kernel or its hardware.
func adapt(init osimage.Init, engine, base string) (tree.Tree, error) {
	files := tree.Tree{}
	files.Text(dropInFile, dropIn+"\n"+engineTable(engine))
	files.Dir(machine.BootMount)
	if init == osimage.OpenRC {
		return files, adaptOpenRC(files, base)
	}
	adaptSystemd(files)
	return files, nil
}

func adaptSystemd(files tree.Tree) {
	for _, unit := range []string{
		"systemd-sysctl.service", "systemd-binfmt.service", "systemd-modules-load.service", "modprobe@.service",
		"systemd-udevd.service", "systemd-udev-trigger.service", "systemd-remount-fs.service",
		"systemd-random-seed.service", "systemd-pstore.service", "systemd-logind.service",
		"systemd-journald-audit.socket", "console-getty.service", "getty@.service", "getty.target", "timers.target",
		"proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount", "sys-fs-fuse-connections.mount",
		"sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "dev-hugepages.mount",
	} {
		files.Link("/etc/systemd/system/"+unit, "/dev/null")
	}
	files.Text("/etc/systemd/journald.conf.d/lab.conf", "[Journal]\nReadKMsg=no\nAudit=\n")
}

// inittab is Debian's without the terminals.
const inittab = `id:2:initdefault:
si::sysinit:/etc/init.d/rcS
l0:0:wait:/etc/init.d/rc 0
l2:2:wait:/etc/init.d/rc 2
l6:6:wait:/etc/init.d/rc 6
`

// adaptOpenRC masks Debian's own services, which but for D-Bus all deal with
// hardware, mounts or the kernel. They keep their names, so others can depend on them.
func adaptOpenRC(files tree.Tree, base string) error {
	files.Text("/etc/inittab", inittab)
	scripts, err := os.ReadDir(filepath.Join(base, "etc/init.d"))
	if err != nil {
		return err
	}
	for _, script := range scripts {
		if slices.Contains([]string{"rc", "rcS", "halt", "reboot", "rc.local", "dbus"}, script.Name()) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(base, "etc/init.d", script.Name()))
		if err != nil {
			return err
		}
		if strings.Contains(string(text), "/usr/libexec/keelson/") {
			continue // one of Keelson's own, in a root that was given
		}
		files["/etc/init.d/"+script.Name()] = tree.Node{Mode: 0o755, Text: inert(string(text))}
		if link := "/etc/runlevels/sysinit/" + script.Name(); isLink(filepath.Join(base, link)) {
			files.Hide(link)
		}
	}
	return nil
}

// inert returns a script that has the same LSB header, if any, and does nothing.
func inert(script string) string {
	const endOfHeader = "### END INIT INFO\n"
	if header, _, ok := strings.Cut(script, endOfHeader); ok {
		return header + endOfHeader + "exit 0\n"
	}
	return "#!/sbin/openrc-run\nstart() { :; }\n"
}

func isLink(file string) bool {
	_, err := os.Readlink(file)
	return err == nil
}
