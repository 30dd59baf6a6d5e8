// Package lab boots device images as real nodes, in Linux namespaces or under QEMU.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/machine"
)

// Lab is a folder of nodes that share one bridge.
type Lab struct{ dir string }

// Open returns the lab in $KEELSON_LAB, else in /var/lib/keelson-lab.
func Open() (Lab, error) {
	if os.Geteuid() != 0 {
		return Lab{}, errors.New("the lab needs root for namespaces and loop devices; run this with sudo")
	}
	dir, err := filepath.Abs(cmp.Or(os.Getenv("KEELSON_LAB"), "/var/lib/keelson-lab"))
	return Lab{dir}, err
}

// lock keeps other commands from changing the lab.
func (l Lab) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the lab's folder (KEELSON_LAB picks another): %w", err)
	}
	lock := flock.New(l.dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("wait for another command to finish with %s: %w", l.dir, err)
	}
	return func() { _ = lock.Close() }, nil
}

// Cut takes a node's power away. Unsynced writes are lost; the disk stays.
func (l Lab) Cut(ctx context.Context, name string) error {
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	node, err := l.load(name)
	if err != nil {
		return err
	}
	return node.Machine.Cut(ctx)
}

// Down removes a node and its disk. A node that does not exist is no error.
func (l Lab) Down(ctx context.Context, name string) error {
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	node, err := l.load(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := node.Machine.Cut(ctx); err != nil {
		return err
	}
	return node.remove()
}

// Unplug pulls a node's network cable, until Plug or its next boot.
func (l Lab) Unplug(_ context.Context, name string) error { return l.setLink(name, false) }

// Plug puts the cable back.
func (l Lab) Plug(_ context.Context, name string) error { return l.setLink(name, true) }

func (l Lab) setLink(name string, up bool) error {
	node, err := l.load(name)
	if err != nil {
		return err
	}
	return node.Machine.SetLink(up)
}

// Freeze stops every process of a node, until Thaw or its next boot.
func (l Lab) Freeze(_ context.Context, name string) error { return l.setFrozen(name, true) }

// Thaw lets them go on.
func (l Lab) Thaw(_ context.Context, name string) error { return l.setFrozen(name, false) }

func (l Lab) setFrozen(name string, frozen bool) error {
	node, err := l.load(name)
	if err != nil {
		return err
	}
	return node.Machine.SetFrozen(frozen)
}

// Start starts a command inside a node, on this process's standard streams.
func (l Lab) Start(name string, command []string) (machine.Command, error) {
	node, err := l.load(name)
	if err != nil {
		return nil, err
	}
	return node.Machine.Start(command, []string{
		"HOME=/tmp", "TERM=" + cmp.Or(os.Getenv("TERM"), "dumb"), "LANG=C.UTF-8",
		"KUBECONFIG=/etc/kubernetes/admin.conf:/etc/rancher/k3s/k3s.yaml", // kubectl skips what is absent
		"CONTAINERD_NAMESPACE=k8s.io", "CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1",
	})
}

// Summary describes a node.
type Summary struct {
	Name    string       `json:"name"`
	Init    osimage.Init `json:"init"`
	Address netip.Addr   `json:"address"`
	On      bool         `json:"on"`
	// Booted is when the current boot began.
	Booted  time.Time `json:"booted,omitzero"`
	Console string    `json:"console"`
	// PID is that of the node's first process, as this machine sees it, or else QEMU's.
	PID  int  `json:"pid,omitempty"`
	QEMU bool `json:"qemu,omitempty"`
}

// List describes every node, in order of name.
func (l Lab) List() ([]Summary, error) {
	nodes, err := l.loadAll()
	summaries := []Summary{}
	for _, node := range nodes {
		m := node.Machine
		booted, on := m.On()
		summaries = append(summaries, Summary{
			Name: m.Name, Init: node.Spec.Init, Address: m.Address, On: on, Booted: booted,
			Console: m.ConsoleLog(), PID: m.PID(), QEMU: node.Spec.QEMU,
		})
	}
	return summaries, err
}
