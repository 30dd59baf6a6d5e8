package watch

import (
	"encoding/binary"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/scheduler/reads"
)

// The device is a network link, which the kernel announces only in the test's own namespace.
func TestHotPlugWakesTheReadersOfItsSubsystem(t *testing.T) {
	testenv.Root(t)
	runtime.LockOSThread() // never unlocked: the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		testenv.Skip(t, "this test needs a network namespace: %v", err)
	}
	watcher, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = watcher.Close() }()
	watch := func(subsystem string) chan struct{} {
		woken := make(chan struct{}, 1)
		set := reads.NewSet(func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		})
		t.Cleanup(set.Close)
		if err := watcher.Devices(reads.With(t.Context(), set), subsystem); err != nil {
			t.Fatal(err)
		}
		return woken
	}
	other := watch("another-subsystem")
	link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "plugged"}}
	for i, change := range []func(netlink.Link) error{netlink.LinkAdd, netlink.LinkDel} {
		readers := map[string]chan struct{}{"net": watch("net"), "all": watch("")}
		if err := change(link); err != nil {
			t.Fatal(err)
		}
		for name, woken := range readers {
			select {
			case <-woken:
			case <-time.After(time.Minute):
				t.Fatalf("change %d did not wake the reader of %s", i, name)
			}
		}
	}
	if len(other) > 0 {
		t.Error("the reader of another subsystem was woken")
	}
}

func TestTheSubsystemOfAUevent(t *testing.T) {
	fromUdev := func(offset uint32, properties string) string {
		header := append([]byte("libudev\x00"), 0xfe, 0xed, 0xca, 0xfe)
		for _, field := range []uint32{40, offset, uint32(len(properties)), 1, 2, 3, 0xffffffff} {
			header = binary.NativeEndian.AppendUint32(header, field)
		}
		return string(header) + properties
	}
	for uevent, want := range map[string]string{
		"add@/devices/1-2\x00ACTION=add\x00SUBSYSTEM=usb\x00SEQNUM=7\x00": "usb",
		fromUdev(40, "SUBSYSTEM=tty\x00ACTION=add\x00"):                   "tty",
		fromUdev(40, "ID_SUBSYSTEM=usb\x00SUBSYSTEM=block\x00"):           "block",
		fromUdev(4000, "SUBSYSTEM=tty\x00"):                               anyTopic,
		"add@/devices/1-2\x00SUBSYSTEM=us":                                anyTopic,
		"libudev\x00":                                                     anyTopic,
	} {
		if got := subsystemOf([]byte(uevent)); got != want {
			t.Errorf("%q is of %q, want %q", uevent, got, want)
		}
	}
}
