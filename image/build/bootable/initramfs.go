package bootable

import (
	_ "embed"
	"fmt"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

var (
	//go:embed files/initramfs-hook
	initramfsHook string
	//go:embed files/initramfs-script
	initramfsScript string
	//go:embed files/keelson-stopped.service
	stoppedUnit string
	//go:embed files/keelson-stopped.openrc
	stoppedScript string
)

const initramfsScriptName = "keelson"

// initramfsSetup returns a script that prepares the root in $1, before the kernel's package builds the initramfs.
func initramfsSetup() string {
	return fmt.Sprintf(`cd "$1" && mkdir -p etc/initramfs-tools/conf.d usr/share/initramfs-tools &&
printf 'RESUME=none\nFSTYPE=squashfs\nCOMPRESS=gzip\n' >etc/initramfs-tools/conf.d/keelson &&
cd usr/share/initramfs-tools && mkdir -p modules.d hooks scripts && echo squashfs >modules.d/keelson &&
cat >hooks/keelson <<'END' && chmod 755 hooks/keelson && cat >scripts/%s <<'END'
%sEND
%sEND
`, initramfsScriptName, initramfsHook, initramfsScript)
}

// addShutdownNote adds the service that tells the initramfs how the last boot ended.
func addShutdownNote(files tree.Tree, init osimage.Init) {
	link, service := osimage.EnablingLink(init, "keelson-stopped")
	files.Link(link, service)
	if init == osimage.OpenRC {
		files[service] = tree.Node{Mode: 0o755, Text: stoppedScript}
	} else {
		files.Text(service, stoppedUnit)
	}
}
