package installer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/volume"
)

const (
	payloadDir = "/run/keelson-install"
	// readingTime keeps the last words on the screen.
	readingTime = 5 * time.Second
)

// Boot is the first process of a machine that has booted from the disk named stick. It powers the machine off once it
// has installed, and restarts it when the stick is taken out. After a failure it waits for that, since an exit would
// have the kernel boot the stick again. It returns at once in any other process.
func Boot(ctx context.Context, stick string) error {
	if os.Getpid() != 1 {
		return errors.New("the installer runs only when a device boots from an installer stick")
	}
	sys := os.DirFS("/sys")
	device, err := payloadDevice(sys, stick)
	if err != nil {
		return err
	}
	console := openConsoles(sys)
	machine := hardware{sys: sys, stick: stick, console: console}
	i := Installer{Payload: os.DirFS(payloadDir), Machine: machine, Console: console, Typed: console.lines()}
	i.say("Looking for disks and network cards.")
	// The program is on the stick. If this fails, the kernel panics when the stick goes, and so restarts too.
	_ = unix.Mlockall(unix.MCL_CURRENT)
	go i.restartWithout(sys, stick)
	machine.loadDrivers(ctx)

	_, err = volume.Volume{Device: device, Filesystem: "squashfs"}.Mount(payloadDir)
	if err = damaged(PayloadPartition, err); err == nil {
		err = i.Run(ctx)
	}
	if err == nil {
		i.say("Powering off. Take the stick out, and switch the device on.")
		time.Sleep(readingTime)
		err = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
	}
	for ; ; <-i.Typed { // Enter says it again
		i.say("Stopped: %v.\nTake the stick out, and the device restarts.", err)
	}
}

func payloadDevice(sys fs.FS, stick string) (string, error) {
	files, _ := fs.Glob(sys, path.Join("block", stick, "*/uevent")) // a bad name has no partitions
	for _, file := range files {
		if slices.Contains(strings.Split(attribute(sys, file), "\n"), "PARTNAME="+PayloadPartition) {
			return "/dev/" + path.Base(path.Dir(file)), nil
		}
	}
	return "", fmt.Errorf("%s has no partition named %s", stick, PayloadPartition)
}

func (i Installer) restartWithout(sys fs.FS, stick string) {
	for attribute(sys, "block", stick, "dev") != "" {
		time.Sleep(pollPeriod)
	}
	i.say("The stick is out. Restarting.")
	i.say("Cannot restart: %v.", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
}
