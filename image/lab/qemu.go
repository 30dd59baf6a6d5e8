package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab/machine"
)

const (
	defaultMemory = 6 << 30
	// Both are sparse. The slots never change size, so the data stays in place under any root.
	emulatedSlotSize = 8 << 30
	emulatedDataSize = 40 << 30
)

// upEmulated is Up for a QEMU node. Its root contains its address, so the node is made first.
func (l Lab) upEmulated(ctx context.Context, c *cache.Cache, name string, spec Spec) (err error) {
	if spec.Root != "" {
		return errors.New("a QEMU node boots a disk that the lab builds, so it cannot have a --root")
	}
	if err := machine.CheckEmulator(); err != nil {
		return err
	}
	node, isNew, err := l.reserve(ctx, name, spec)
	if err != nil {
		return err
	}
	if gone, ok := firstMissing(spec.sources()); ok && node.Flashed != "" && reflect.DeepEqual(node.Spec, spec) {
		noteGone(c, gone, name)
		return l.bootEmulated(ctx, name, spec, node.Flashed, nil)
	}
	var root qemuRoot
	b, err := newBuilder(c, spec)
	if err == nil {
		defer b.Close()
		root, err = b.buildQEMURoot(ctx, spec, node.Machine)
	}
	if err != nil {
		if isNew {
			err = errors.Join(err, l.Down(context.WithoutCancel(ctx), name))
		}
		return err
	}
	return l.bootEmulated(ctx, name, spec, root.digest, func() error { return b.flash(ctx, node.Machine, root) })
}

// reserve returns a node's state, which it makes if there is none.
func (l Lab) reserve(ctx context.Context, name string, spec Spec) (node nodeState, isNew bool, err error) {
	unlock, err := l.lock(ctx)
	if err != nil {
		return nodeState{}, false, err
	}
	defer unlock()
	node, err = l.load(name)
	if isNew = errors.Is(err, fs.ErrNotExist); isNew {
		if node, err = l.newNode(name); err == nil {
			node.Spec, node.Machine.Emulator = spec, &machine.Emulator{}
			err = node.save()
		}
	}
	if err != nil {
		return nodeState{}, false, err
	}
	return node, isNew, node.Machine.MakeKey(ctx)
}

// bootEmulated calls write unless the disk already has the root with that digest.
func (l Lab) bootEmulated(ctx context.Context, name string, spec Spec, digest string, write func() error) error {
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	node, err := l.load(name)
	if err != nil {
		return err
	}
	if _, on := node.Machine.On(); on {
		if node.Flashed == digest && node.Spec.sameHardware(spec) {
			unlock()
			return node.Machine.AwaitGuest(ctx)
		}
		return runningAnother(name)
	}
	if node.Flashed != digest {
		if write == nil {
			return fmt.Errorf("another command has changed the disk of %s; try again", name)
		}
		node.Flashed = "" // so that a write that is cut short is repeated
		if err := errors.Join(node.Machine.Cut(ctx), node.save()); err != nil {
			return err
		}
		if err := write(); err != nil {
			return err
		}
	}
	node.Spec, node.Flashed, node.Machine.DataDisks = spec, digest, spec.DataDisks
	node.Machine.Watchdog = spec.Watchdog
	node.Machine.Emulator = &machine.Emulator{Memory: cmp.Or(spec.Memory, defaultMemory)}
	if err := node.save(); err != nil {
		return err
	}
	return node.Machine.PowerOn(ctx, unlock)
}

// flash puts the root in slot a, and makes that the slot to boot. An existing disk keeps its data.
func (b builder) flash(ctx context.Context, node machine.Node, root qemuRoot) error {
	squashfs, err := b.pack(ctx, root)
	if err != nil {
		return err
	}
	return b.cache.Step("writing the disk", func() error {
		disk, err := os.OpenFile(node.DiskFile(), os.O_RDWR, 0)
		if err == nil {
			return errors.Join(root.disk.WriteSystem(ctx, disk, squashfs), disk.Close())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if disk, err = os.OpenFile(node.DiskFile()+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
		// The first boot grows the data partition, as on a device.
		const size = 2*emulatedSlotSize + emulatedDataSize
		err = errors.Join(root.disk.Write(ctx, disk, squashfs), disk.Truncate(size), disk.Close())
		if err != nil {
			return err
		}
		return os.Rename(disk.Name(), node.DiskFile())
	})
}
