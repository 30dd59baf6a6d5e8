package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// The kernel announces a device at once. udev, where it runs, announces it
// again when its rules have made the links and set the permissions.
const kernelUevents, udevUevents = 1, 2

// deviceSignal's topics are subsystems, since every pod that starts adds "net" devices.
func deviceSignal() *signal {
	return &signal{what: "for hot-plug", follow: func(changed func(topic string)) (io.Closer, error) {
		buffer := make([]byte, 8<<10)
		return followNetlink(unix.NETLINK_KOBJECT_UEVENT, kernelUevents|udevUevents, func(fd int) {
			for {
				switch n, err := unix.Read(fd, buffer); {
				case errors.Is(err, unix.ENOBUFS): // messages were lost
					changed(anyTopic)
				case err != nil:
					return
				default:
					changed(subsystemOf(buffer[:n]))
				}
			}
		})
	}}
}

// subsystemOf returns anyTopic for a message that does not say. Nothing else of
// it is used, so a forged one can cause no more than a Check.
func subsystemOf(uevent []byte) string {
	const offsetField = 16 // in udev's header, where the properties start
	if bytes.HasPrefix(uevent, []byte("libudev\x00")) && len(uevent) >= offsetField+4 {
		uevent = uevent[min(binary.NativeEndian.Uint32(uevent[offsetField:]), uint32(len(uevent))):]
	}
	for property := range bytes.SplitAfterSeq(uevent, []byte{0}) {
		property, whole := bytes.CutSuffix(property, []byte{0})
		if subsystem, found := bytes.CutPrefix(property, []byte("SUBSYSTEM=")); found && whole {
			return string(subsystem)
		}
	}
	return anyTopic
}
