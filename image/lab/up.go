package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab/machine"
)

// Remembered returns what a node was last booted with, and nothing for a new node.
func (l Lab) Remembered(name string) (Spec, error) {
	node, err := l.load(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Spec{}, nil
	}
	return node.Spec, err
}

// Up builds the image and boots it, on the node's existing disk if it has one.
// It returns once commands can run inside. See also machine.RunHelper.
func (l Lab) Up(ctx context.Context, c *cache.Cache, name string, spec Spec) error {
	if err := l.checkChange(name, spec); err != nil {
		return err
	}
	if spec.QEMU {
		return l.upEmulated(ctx, c, name, spec)
	}
	image, err := l.image(ctx, c, name, spec)
	if err != nil {
		return err
	}
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	node, err := l.load(name)
	if errors.Is(err, fs.ErrNotExist) {
		node, err = l.newNode(name)
	}
	if err != nil {
		return err
	}
	if _, on := node.Machine.On(); on {
		if slices.Equal(node.Machine.Layers, image.Layers) && node.Spec.sameHardware(spec) {
			return nil
		}
		return runningAnother(name)
	}
	node.Spec, node.Machine.Layers, node.Machine.Persistent = spec, image.Layers, image.Persistent
	node.Machine.Cache, node.Machine.DataDisks, node.Machine.NoAddress = c.Dir(), spec.DataDisks, spec.NoAddress
	node.Machine.Watchdog, node.Machine.Share = spec.Watchdog, spec.Share
	if err := errors.Join(loadBridgeFilter(ctx, c), node.save()); err != nil {
		return err
	}
	return node.Machine.PowerOn(ctx, unlock)
}

func runningAnother(name string) error {
	return fmt.Errorf("%s is running another image, or has other disks; run `keelson-image lab cut %[1]s` first", name)
}

// checkChange refuses options that the node cannot follow.
func (l Lab) checkChange(name string, spec Spec) error {
	if spec.Memory != 0 && !spec.QEMU {
		return errors.New("a node in namespaces shares this machine's memory; --memory needs --qemu")
	}
	if spec.Share != "" && spec.QEMU {
		return errors.New("a QEMU node cannot reach this machine's folders; --share is for a node in namespaces")
	}
	if info, err := os.Stat(spec.Share); spec.Share != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("--share %s is not a folder; make it first, or give --share=", spec.Share)
	}
	node, err := l.load(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case node.Spec.QEMU != spec.QEMU:
		return fmt.Errorf("the disk of %s was made for --qemu=%t; give that, or run `keelson-image lab down %[1]s` first",
			name, node.Spec.QEMU)
	}
	return checkHiddenAdditions(node.Spec, spec)
}

// image builds spec. If a node's options are unchanged but a file that they
// name has gone, it gets the image that it last booted.
func (l Lab) image(ctx context.Context, c *cache.Cache, name string, spec Spec) (machine.Root, error) {
	node, err := l.load(name)
	if errors.Is(err, fs.ErrNotExist) {
		return buildLayers(ctx, c, spec)
	}
	if err != nil {
		return machine.Root{}, err
	}
	if gone, ok := firstMissing(spec.sources()); ok && reflect.DeepEqual(node.Spec, spec) {
		if _, evicted := firstMissing(node.Machine.Layers); !evicted {
			noteGone(c, gone, name)
			return machine.Root{Layers: node.Machine.Layers, Persistent: node.Machine.Persistent}, nil
		}
	}
	return buildLayers(ctx, c, spec)
}

func noteGone(c *cache.Cache, file, name string) {
	c.Note(fmt.Sprintf("%s is gone, so %s boots its last image, without any changes since", file, name))
}

func firstMissing(paths []string) (string, bool) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return path, true
		}
	}
	return "", false
}

// checkHiddenAdditions refuses an addition that an existing disk would silently hide.
func checkHiddenAdditions(was, now Spec) error {
	for _, add := range now.Add {
		for _, dir := range osimage.PersistentPaths() {
			if strings.HasPrefix(add.Dest+"/", dir+"/") && !slices.Contains(was.Add, add) {
				return fmt.Errorf("cannot add %s: %s is on the node's disk, which the image fills only once; "+
					"write the file with `lab exec`, or take the node down first", add.Dest, dir)
			}
		}
	}
	return nil
}

// loadBridgeFilter loads the one module that Services need and the kernel
// does not load on demand. Nodes may not load modules themselves.
func loadBridgeFilter(ctx context.Context, c *cache.Cache) error {
	if _, err := os.Stat("/proc/sys/net/bridge"); err == nil {
		return nil
	}
	return c.Step("loading the br_netfilter kernel module", func() error {
		return run.Quiet(exec.CommandContext(ctx, "modprobe", "br_netfilter"))
	})
}
