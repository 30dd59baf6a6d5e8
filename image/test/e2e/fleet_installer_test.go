//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	// installerBoard's text goes on in [build.os].
	installerBoard = `cluster.engine = ""
plugins.manifests.enabled = false
[build]
version = "1.4.0"
files."/etc/rc.local" = "rc.local"
[build.os]
kernel_args = ["quiet", "mitigations=off", "tsc=reliable", "printk.devkmsg=on"]
`
	cloudKernel    = "kernel = 'linux-image-cloud-{arch}'\n"
	installerSites = `site,serial,mac
by-serial,SN-1001,
by-mac,,52:54:00:00:00:02
elsewhere,SN-1003,52:54:00:00:00:03
`
	// reportInstalled is the rc.local of an image that has no login. It needs a session of its own, since the end of
	// OpenRC's start hangs up on the console's.
	reportInstalled = `#!/bin/sh
export PATH=/usr/sbin:/usr/bin
[ "$1" = report ] || exec setsid --fork "$0" report >/dev/null 2>&1
say() { echo "<2>report: $*" >/dev/kmsg; }
disk_of() { lsblk -sno SERIAL "/dev/block/$(mountpoint -d "$1")" | xargs; }
say "runs from $(disk_of /) $(disk_of /var) $(disk_of /boot/efi)"
say "has $(df -BG --output=size /var | tail -n 1 | tr -d ' ') to write in"
cd /var/lib/keelson/config.d
say "drop-ins: $(stat -c '%n %a' *) $(sha256sum <site.toml)"
until keelson wait --timeout 15s; do sleep 1; done
say "ready: $(keelson status --json | grep -o 'by-[a-z]*' | head -n 1)"
`
	usbStick    = "-device qemu-xhci -device usb-storage,drive=stick,id=plug,serial=stick,bootindex=2"
	virtioStick = "-device virtio-blk-pci,drive=stick,serial=stick,bootindex=2"
	// The firmware tries the lowest bootindex first.
	diskFirst, stickFirst = "1", "3"
)

// installBench is a device with three disks: the one to install on, one with data, and one that is too small.
type installBench struct {
	workshop
	// hardware attaches the stick, and gives the device its identity.
	hardware string
	dataSum  string
}

func newInstallBench(t *testing.T, foreign, os string, init osimage.Init, hardware string) installBench {
	scenario.Soak(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the scenario emulates its devices on an amd64 workstation")
	}
	w := newWorkshopFor(t, foreign, "")
	w.write(t, "board.toml", installerBoard+os)
	w.write(t, "rc.local", reportInstalled)
	w.write(t, "sites.csv", installerSites)
	w.shell(t, `chmod +x rc.local; "$0" site new --config board.toml --csv sites.csv
		truncate --size=4G target.img; truncate --size=64M small.img; mkfs.ext4 -q -d sites data.img 3G`)
	w.build(t, "stick.img", "--format", "installer", "--init", string(init), "--arch="+foreign)
	if mode := w.shell(t, "stat -c %a stick.img"); mode != "600" {
		t.Errorf("the stick's image has the mode %s", mode)
	}
	b := installBench{workshop: w, hardware: hardware}
	b.dataSum = b.sumOfOthers(t)
	return b
}

func (b installBench) sumOfOthers(t *testing.T) string { return b.shell(t, "cksum data.img small.img") }

// guest is a device that is switched on.
type guest struct {
	console *bufio.Scanner
	input   io.Writer
	shown   strings.Builder
	cut     func()
}

func (b installBench) switchOn(t *testing.T, diskIndex string) *guest {
	t.Helper()
	board := machine.PC
	if b.foreign == "arm64" {
		board = arm64Board
	}
	args := strings.Fields(board + " -accel tcg -m 1024 -serial mon:stdio -netdev user,id=lan,restrict=on " + b.hardware +
		" -device virtio-blk-pci,drive=data,serial=data -device virtio-blk-pci,drive=small,serial=small" +
		" -device virtio-blk-pci,drive=target,serial=target,bootindex=" + diskIndex)
	for _, name := range []string{"stick", "data", "small", "target"} {
		args = append(args, "-drive", "if=none,format=raw,cache=unsafe,id="+name+",file="+name+".img")
	}
	ctx, cancel := context.WithTimeout(t.Context(), emulationLimit)
	qemu := exec.CommandContext(ctx, args[0], args[1:]...)
	qemu.Dir, qemu.SysProcAttr = b.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, err := qemu.StdinPipe()
	scenario.Must(t, err)
	output, err := qemu.StdoutPipe()
	scenario.Must(t, err)
	qemu.Stderr = qemu.Stdout
	scenario.Must(t, qemu.Start())
	g := &guest{console: bufio.NewScanner(output), input: input, cut: func() {
		cancel()
		_ = qemu.Wait() // it was killed
	}}
	t.Cleanup(g.cut)
	return g
}

// await reads the console until it has shown each pattern in turn.
func (g *guest) await(t *testing.T, patterns ...string) {
	t.Helper()
	for len(patterns) > 0 && g.console.Scan() {
		line := strings.TrimSpace(g.console.Text())
		g.shown.WriteString(line + "\n")
		if strings.Contains(line, "keelson-") || strings.Contains(line, "report: ") {
			t.Log(line)
		}
		if regexp.MustCompile(patterns[0]).MatchString(line) {
			patterns = patterns[1:]
		} else if slices.ContainsFunc([]string{"installer: Stopped", "installer: Waiting", "report: ready", "(initramfs)"},
			func(lastWords string) bool { return strings.Contains(line, lastWords) }) {
			break
		}
	}
	if len(patterns) > 0 {
		t.Fatalf("the console never showed %q; it ends:\n%s", patterns[0], run.Tail(g.shown.String()))
	}
}

// monitor gives commands to QEMU, which shares the console.
func (g *guest) monitor(t *testing.T, commands ...string) {
	t.Helper()
	const toggle = "\x01c"
	_, err := io.WriteString(g.input, toggle+strings.Join(commands, "\n")+"\n"+toggle)
	scenario.Must(t, err)
}

// typeLine uses the keyboard, and not the serial port.
func (g *guest) typeLine(t *testing.T, line string) {
	t.Helper()
	var commands []string
	for _, key := range strings.Split(line+"\n", "") {
		commands = append(commands, "sendkey "+strings.NewReplacer(" ", "spc", "\n", "ret").Replace(key))
	}
	g.monitor(t, commands...)
}

// bootsInstalled leaves the stick in.
func (b installBench) bootsInstalled(t *testing.T, site string) {
	sum := checksum(t, b.path("sites/"+site+"/"+site+".toml"))
	g := b.switchOn(t, diskFirst)
	// The slots leave about 3 GiB, a little more or less by their size, and df rounds up.
	g.await(t, "report: runs from target target target", "report: has [34]G", "report: drop-ins: site.toml 600 "+sum,
		"report: ready: "+site)
	g.cut()
	if now := b.sumOfOthers(t); now != b.dataSum {
		t.Errorf("the other disks were %s, and are %s", b.dataSum, now)
	}
}

func (b installBench) installsUnattended(t *testing.T, site string) {
	scenario.Step(t, "the blank disk is installed", func(t *testing.T) {
		b.switchOn(t, diskFirst).await(t, "This device is "+site, `\(0.1 GB\) is smaller than`, `\(3.2 GB\) has ext4 on it`,
			`Installing on vd. \(4.3 GB\)`, "Installed on", "reboot: Power down")
	})
	scenario.Step(t, "it boots with its drop-in", func(t *testing.T) { b.bootsInstalled(t, site) })
}

const (
	placeholderSerial = " -smbios type=1,serial=Default_string"
	knownCard         = " -device virtio-net-pci,netdev=lan,romfile=,mac=52:54:00:00:00:02"
	knownSerial       = " -smbios type=1,serial=sn-1001 -device virtio-net-pci,netdev=lan,romfile="
)

func TestFleetInstaller(t *testing.T) {
	b := newInstallBench(t, "", cloudKernel, osimage.OpenRC, virtioStick+placeholderSerial+knownCard)
	b.installsUnattended(t, "by-mac")
}

func TestFleetInstallerOnArm64(t *testing.T) {
	const ownRunc = "packages = ['runc']\n[build.programs]\nomit = ['runc']\n" // as in debianRunc
	b := newInstallBench(t, "arm64", cloudKernel+ownRunc, osimage.OpenRC, virtioStick+knownSerial)
	b.installsUnattended(t, "by-serial")
}

// TestFleetInstallerOnAUsedDisk needs Debian's full kernel, for USB.
func TestFleetInstallerOnAUsedDisk(t *testing.T) {
	b := newInstallBench(t, "", "", osimage.Systemd, usbStick+knownSerial)
	b.shell(t, "echo ,,7 | sfdisk --quiet target.img")
	scenario.Step(t, "a person gives the disk up, and the power fails", func(t *testing.T) {
		g := b.switchOn(t, diskFirst)
		g.await(t, "This device is by-serial", `vdc \(4.3 GB\) has partitions on it`, "Nothing was written", "To DESTROY")
		g.typeLine(t, "erase vdc")
		g.await(t, "Installing on vdc", "Writing and verifying keelson-a")
	})
	scenario.Step(t, "the disk does not boot, and the stick finishes", func(t *testing.T) {
		b.switchOn(t, diskFirst).await(t, "vdc .* has an unfinished installation", "Installed on vdc", "reboot: Power down")
	})
	scenario.Step(t, "it boots with its drop-in", func(t *testing.T) { b.bootsInstalled(t, "by-serial") })
	scenario.Step(t, "the firmware prefers the stick", func(t *testing.T) {
		before := b.shell(t, "cksum target.img")
		g := b.switchOn(t, stickFirst)
		g.await(t, "already installed on vdc")
		g.monitor(t, "device_del plug")
		g.await(t, "The stick is out", "reboot: Restarting system")
		if b.shell(t, "cksum target.img") != before {
			t.Error("the installed disk has changed")
		}
	})
}
