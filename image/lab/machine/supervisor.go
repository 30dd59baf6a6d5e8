package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// supervise boots the node until it is powered off. It must have a thread of
// its own: that thread alone sees the node's mounts and the bridge.
func (n Node) supervise(ctx context.Context) error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace (the lab needs root, outside any unprivileged container): %w", err)
	}
	unix.Umask(0o022)
	if err := errors.Join(mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""), n.joinSwitch()); err != nil {
		return err
	}
	if n.Emulator != nil {
		return untilOff(func() (bool, error) { return n.emulate(ctx) })
	}
	console, err := openConsole(os.Stdout)
	if err != nil {
		return err
	}
	plugged := true
	return untilOff(func() (bool, error) { return n.boot(ctx, console, &plugged) })
}

func untilOff(boot func() (again bool, err error)) error {
	for {
		if again, err := boot(); err != nil || !again {
			return err
		}
	}
}

// newBoot must be called on the supervisor's own thread.
func newBoot() power {
	return power{Supervisor: identify(os.Getpid()), Switch: identify(unix.Gettid()), Booted: time.Now()}
}

// boot runs the node from power-on until it stops, and reports whether it asked for a reboot.
// Plugged says whether its cable is in. A pulled one stays out only through a reset by the watchdog.
func (n Node) boot(ctx context.Context, console *os.File, plugged *bool) (again bool, err error) {
	// They stay attached until every process of the node has ended, so its device files never lead to another's disk.
	data, err := n.attachDataDisks(ctx)
	defer data.detach()
	if err != nil {
		return false, err
	}
	state := newBoot()
	state.DataDevices = data.numbers()
	if err := writeJSON(n.path(powerFile), state); err != nil {
		return false, err
	}
	disk, err := n.mountDisk(ctx)
	if err != nil {
		return false, err
	}
	defer func() {
		err = errors.Join(err, n.unplug(), await(context.WithoutCancel(ctx), powerOffLimit, n.removeCgroups), disk.unmount())
	}()
	expired, detach, err := n.attachWatchdog()
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, detach()) }()
	init, err := n.startInit(console, *plugged)
	if err != nil {
		return false, err
	}
	state.Init = identify(init.Process.Pid)
	ended := make(chan struct{})
	go func() {
		_ = init.Wait()
		close(ended)
	}()
	if err = writeJSON(n.path(powerFile), state); err == nil {
		select {
		case <-ended:
			*plugged = true
			return askedForReboot(init.ProcessState), nil
		case <-expired:
			_, _ = fmt.Fprintln(console, WatchdogReset)
			again, *plugged = true, n.isPlugged()
		case <-ctx.Done():
		}
	}
	// Peers must not hear of the disk failing, and dying processes must not flush it.
	err = errors.Join(err, n.unplug(), disk.loseUnsyncedWrites(), data.loseUnsyncedWrites(state.Init))
	_ = init.Process.Kill()
	return again, err
}

// askedForReboot reads how the kernel ends a PID namespace on reboot(2): by
// SIGHUP for a restart, and by SIGINT for a halt or a power-off.
func askedForReboot(state *os.ProcessState) bool {
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGHUP
}

// startInit returns once the node's own init has replaced the bootloader.
func (n Node) startInit(console *os.File, plugged bool) (*exec.Cmd, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "bootloader"), os.NewFile(uintptr(ends[1]), "supervisor")
	defer func() { _ = ours.Close() }()
	cmd := helper(bootloaderRole, n.Dir)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = console, console, []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, fmt.Errorf("make the node's namespaces: %w", err)
	}
	err = inOrder(
		func() error { return n.createCgroups(cmd.Process.Pid) },
		func() error { return n.plug(cmd.Process.Pid, plugged) },
		func() error { return release(ours) },
	)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return cmd, nil
}

// release lets the bootloader go on. It answers with an error's text, or with
// nothing when its exec closes the socket.
func release(bootloader *os.File) error {
	if _, err := bootloader.Write([]byte{0}); err != nil {
		return err
	}
	failure, err := io.ReadAll(bootloader)
	if len(failure) > 0 {
		return errors.New(string(failure))
	}
	return err
}

// openConsole returns a terminal whose output is copied to log. An init system
// opens its console anew for each message, which would overwrite a plain file.
func openConsole(log io.Writer) (*os.File, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	unlockErr := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err := errors.Join(unlockErr, err); err != nil {
		return nil, fmt.Errorf("make the console: %w", err)
	}
	go func() { _, _ = io.Copy(log, master) }()
	return os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
}
