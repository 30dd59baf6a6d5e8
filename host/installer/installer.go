// Package installer is what an installer stick runs in place of the init system. It copies the image to a blank disk,
// with the device's own drop-in. Only [Boot] looks for a machine's disks; an [Installer] is given them.
package installer

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

const (
	// pollPeriod is how often the installer looks for hardware that has come or gone.
	pollPeriod = time.Second
	// readDelay is ample for a line that was typed already to arrive.
	readDelay = 50 * time.Millisecond
)

// Machine is the device to install on.
type Machine interface {
	Identity() Identity
	Disks() []Disk
	// Prepare makes the persistent partition of a disk that was just written ready for its first boot.
	// It stores the drop-in there, unless that is nil.
	Prepare(ctx context.Context, disk Disk, dropIn []byte) error
}

// Installer installs what a stick has.
type Installer struct {
	// Payload is the content of the stick's [PayloadPartition].
	Payload fs.FS
	Machine Machine
	Console io.Writer
	// Typed has the lines that a person enters.
	Typed <-chan string
}

// Run returns nil once it has installed a disk. While there is none to take, it says why and waits.
func (i Installer) Run(ctx context.Context) error {
	plan, err := ReadPlan(i.Payload)
	if err != nil {
		return err
	}
	i.say("This stick installs %s.", plan.Title)
	dropIn, err := i.ownDropIn(plan)
	if err != nil {
		return fmt.Errorf("nothing was written: %w", err)
	}
	// This takes a while, so it comes before the look at the disks, which must still hold at the first write.
	i.say("Checking the stick.")
	for _, p := range plan.Partitions {
		if err := p.Content.verifyIn(i.Payload); err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
	}
	disk, err := i.awaitDisk(ctx, plan)
	if err != nil {
		return err
	}
	// A disk that was plugged in meanwhile may have got the name.
	if !slices.Contains(i.Machine.Disks(), disk) {
		return fmt.Errorf("nothing was written: %s has gone; boot from the stick again", disk)
	}
	i.say("Installing on %s.", disk)
	if err := i.install(ctx, plan, disk, dropIn); err != nil {
		return fmt.Errorf("cannot install on %s; boot from the stick to try again, or replace the disk: %w", disk, err)
	}
	i.say("Installed on %s.", disk.Name)
	return nil
}

func (i Installer) ownDropIn(plan Plan) ([]byte, error) {
	if len(plan.Devices) == 0 {
		return nil, nil
	}
	id := i.Machine.Identity()
	device, err := id.among(plan.Devices)
	if err != nil {
		return nil, err
	}
	i.say("This device is %s, by %s.", device.Name, id.shared(device))
	if err := device.DropIn.verifyIn(i.Payload); err != nil {
		return nil, err
	}
	return fs.ReadFile(i.Payload, device.DropIn.Path)
}

func (i Installer) awaitDisk(ctx context.Context, plan Plan) (Disk, error) {
	for ctx.Err() == nil {
		disks := i.Machine.Disks()
		found := newSurvey(ctx, disks, plan.DiskSize)
		i.dropTyped()
		if len(found) == 0 {
			i.say("The kernel finds no disk. If the firmware has a RAID mode, turn that off.")
		}
		for _, c := range found {
			i.say("%s.", c)
		}
		if disk, ok := found.unattended(); ok {
			return disk, nil
		}
		i.say("%s", found.waysOut())
		if disk, ok := found.ordered(i.awaitLine(ctx, disks)); ok {
			return disk, nil
		}
	}
	return Disk{}, ctx.Err()
}

// dropTyped keeps an earlier line from answering a question that is yet to be asked.
func (i Installer) dropTyped() {
	for {
		select {
		case <-i.Typed:
		case <-time.After(readDelay):
			return
		}
	}
}

// awaitLine returns "" if the disks are no longer those that the person was told of.
func (i Installer) awaitLine(ctx context.Context, disks []Disk) (line string) {
	for typed := false; slices.Equal(i.Machine.Disks(), disks); {
		if typed {
			return line
		}
		select {
		case <-ctx.Done():
			return ""
		case line = <-i.Typed:
			typed = true
		case <-time.After(pollPeriod):
		}
	}
	return ""
}

func (i Installer) say(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		_, _ = fmt.Fprintln(i.Console, "keelson-installer:", line) // there is nowhere else to say it
	}
}
