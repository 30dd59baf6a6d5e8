//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	// emulationLimit only keeps a broken run from hanging.
	emulationLimit = time.Hour
	// Emulation is some forty times slower than the processor, and the API server
	// exits if its start takes a minute. So the guest's time passes more slowly too.
	slowClock = "+0 x0.125"

	// A newer processor's pointer authentication is slow to emulate.
	arm64Board = `qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 2 -nodefaults -display none -no-reboot
		-bios /usr/share/qemu-efi-aarch64/QEMU_EFI.fd -boot menu=on,splash-time=0 -device virtio-rng-pci`
	slowDevices = ` -accel tcg -m 3072 -rtc clock=vm -serial stdio
		-drive file=board.img,format=raw,if=virtio,cache=unsafe
		-netdev user,id=lan,restrict=on -device virtio-net-pci,netdev=lan,romfile=`

	// The image has no login. So its rc.local, which both init systems run, starts
	// the script on a second disk, and that reports on the console.
	runTheStick = `#!/bin/sh
export PATH=/usr/sbin:/usr/bin
[ -b /dev/vdb ] && mount -o ro /dev/vdb /mnt || exit 0
setsid sh -c 'sh -e /mnt/script || { echo "report: the script failed"; poweroff; }' >/dev/kmsg 2>&1 &
`
	scriptHelpers = `say() { echo "report: $*"; }
await_ready() {
	until said=$(keelson wait --timeout 15s 2>&1); do say "$(echo "$said" | tail -n 1)"; done
	say "ready after $(cut -d. -f1 /proc/uptime) s"
}
`
)

// bootWith runs a script in one boot, with the folder "stick" at /mnt, and returns the console.
func (w workshop) bootWith(t *testing.T, script string, options ...string) string {
	t.Helper()
	w.shell(t, "mkdir -p stick")
	w.write(t, "stick/script", scriptHelpers+script)
	w.shell(t, "rm -f stick.img; mkfs.ext4 -q -d stick stick.img 2G")
	return w.emulate(t, "] reboot: ", append(options, "-drive", "file=stick.img,format=raw,if=virtio,readonly=on")...)
}

func wantReports(t *testing.T, console string, patterns ...string) {
	t.Helper()
	for _, want := range patterns {
		if !regexp.MustCompile("report: " + want).MatchString(console) {
			t.Fatalf("the device did not report %q; its console ends:\n%s", want, run.Tail(console))
		}
	}
}

// emulate boots the disk, pulls the plug once the console shows last, and
// returns the console. The guest's network has a DHCP server and no way out.
func (w workshop) emulate(t *testing.T, last string, options ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), emulationLimit)
	defer cancel()
	board := machine.PC
	if w.foreign == "arm64" {
		board = arm64Board
	}
	slowly := []string{"-m", "-f", slowClock, "setpriv", "--pdeathsig=KILL"}
	qemu := exec.CommandContext(ctx, "faketime", slices.Concat(slowly, strings.Fields(board+slowDevices), options)...)
	qemu.Dir, qemu.SysProcAttr = w.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := qemu.StdoutPipe()
	scenario.Must(t, err)
	qemu.Stderr = qemu.Stdout
	scenario.Must(t, qemu.Start())
	defer func() {
		cancel()
		_ = qemu.Wait() // it was killed
	}()
	var console strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		console.WriteString(line + "\n")
		if strings.Contains(line, "report: ") {
			t.Log(line)
		}
		if strings.Contains(line, last) {
			return console.String()
		}
	}
	t.Fatalf("the console never showed %q; it ends:\n%s", last, run.Tail(console.String()))
	return ""
}
