package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	qemuProgram = "qemu-system-x86_64"
	firmware    = "/usr/share/ovmf/OVMF.fd"

	// PC is the command line of an emulated UEFI machine, with no memory size, disk, network or console yet.
	// Its processor is x86-64-v2. Emulated AVX gains nothing over plain code, and emulated AES-NI slows TLS and Go's maps.
	// With QEMU 7.2's BMI2, Debian 13's kernel fails to decompress itself.
	PC = qemuProgram + " -machine q35 -cpu Nehalem -nodefaults -display none -no-reboot" +
		" -bios " + firmware + " -boot menu=on,splash-time=0 -device virtio-rng-pci"

	// emulatedBootLimit allows for a first boot on a machine under heavy load.
	emulatedBootLimit = 15 * time.Minute
)

// Emulator is the size of a QEMU node.
type Emulator struct {
	Memory int64 `json:"memory"`
}

// CheckEmulator says what this machine lacks to run a QEMU node.
func CheckEmulator() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("a QEMU node is a PC, and the lab has programs only for this machine; use an amd64 workstation")
	}
	_, qemuErr := exec.LookPath(qemuProgram)
	_, sshErr := exec.LookPath("ssh")
	_, firmwareErr := os.Stat(firmware)
	if err := errors.Join(qemuErr, sshErr, firmwareErr); err != nil {
		return fmt.Errorf("a QEMU node needs QEMU, OVMF and ssh, which `sudo image/scripts/deps soak` installs: %w", err)
	}
	return nil
}

// DiskFile is the node's disk. That of a QEMU node must be there before PowerOn.
func (n Node) DiskFile() string { return n.path(diskFile) }

// qemuCommand passes the cable and the disk's lock as descriptors 3 and 4.
func (n Node) qemuCommand(cable, lock *os.File) *exec.Cmd {
	words := strings.Fields(PC)
	cmd := exec.Command(words[0], append(words[1:],
		"-accel", "tcg,thread=multi", "-smp", "2", "-m", fmt.Sprint(n.Emulator.Memory>>20), "-qmp", "stdio",
		// A write that the guest has made outlives QEMU in this machine's cache, so nothing need be flushed.
		"-drive", "id=disk,if=none,format=raw,cache=unsafe,discard=unmap,file="+diskFile,
		"-device", "virtio-blk-pci,drive=disk,bootindex=0",
		"-netdev", "tap,id=lan,fd=3",
		"-device", "virtio-net-pci,netdev=lan,romfile=,mac="+hardwareAddress(n.Address).String(),
		"-chardev", "file,id=console,append=on,path="+consoleFile, "-serial", "chardev:console",
		"-chardev", "socket,id=exec,server=on,wait=off,nodelay=on,host=127.0.0.1,port="+n.execPort(),
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=exec,name=keelson.lab",
	)...)
	cmd.Args = append(cmd.Args, n.dataDiskOptions()...)
	if n.Watchdog {
		cmd.Args = append(cmd.Args, "-device", "i6300esb")
	}
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = n.Dir, os.Stderr, []*os.File{cable, lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// emulate is boot for a QEMU node. Killing QEMU is the power cut: the guest's memory goes with it.
func (n Node) emulate(ctx context.Context) (again bool, err error) {
	lock, err := lockDisk(n.path(diskFile))
	if err != nil {
		return false, err
	}
	defer func() { _ = lock.Close() }()
	cable, err := n.plugTap()
	if err != nil {
		return false, err
	}
	defer func() { _ = cable.Close() }()
	qemu := n.qemuCommand(cable, lock)
	requests, requestsErr := qemu.StdinPipe()
	events, eventsErr := qemu.StdoutPipe()
	if err := errors.Join(requestsErr, eventsErr, setLink("lo", true)); err != nil {
		return false, err
	}
	if err := qemu.Start(); err != nil {
		return false, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(running, func() { _ = qemu.Process.Kill() })
	reset := make(chan bool, 1)
	go func() {
		reset <- endsInReset(requests, events)
		stop()
	}()
	state := newBoot()
	state.Init = identify(qemu.Process.Pid)
	if err = errors.Join(n.removeExecSocket(), writeJSON(n.path(powerFile), state)); err == nil {
		err = n.keepConnected(running)
	}
	stop()
	again = <-reset && ctx.Err() == nil
	_ = qemu.Wait() // it has said on the console why it failed, if it did
	return again, err
}

// endsInReset follows QEMU's monitor until QEMU ends, and reports whether the guest asked for a reboot.
func endsInReset(requests io.Writer, events io.Reader) (reset bool) {
	_, _ = io.WriteString(requests, `{"execute": "qmp_capabilities"}`+"\n") // which starts the events
	for decoder := json.NewDecoder(events); ; {
		var message struct {
			Event string
			Data  struct{ Reason string }
		}
		if decoder.Decode(&message) != nil {
			return reset
		}
		if message.Event == "SHUTDOWN" {
			reset = message.Data.Reason == "guest-reset"
		}
	}
}
