package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// device is a file whose calls a process answers, through FUSE. It needs no module and no device number.
type device interface {
	open() unix.Errno
	write(data []byte)
	ioctl(command uint32, in []byte) (out []byte, _ unix.Errno)
	// release is the last close.
	release()
}

// The part of linux/fuse.h that one such file needs.
const (
	fuseForget, fuseGetattr, fuseOpen, fuseWrite, fuseRelease = 2, 3, 14, 16, 18
	fuseInit, fuseInterrupt, fuseIoctl, fuseBatchForget       = 26, 36, 39, 42

	fuseMajor, fuseMinor = 7, 22
	fuseDirectIO         = 1
	fuseMaxWrite         = 4096

	// The sizes of headers and of fixed arguments.
	fuseInHeader, fuseOutHeader, fuseWriteIn, fuseIoctlIn, fuseIoctlOut = 40, 16, 40, 32, 16
)

type fuseAttributes struct {
	_           [16]byte
	Inode       uint64
	_           [52]byte
	Mode, Links uint32
	_           [20]byte
}

// mountDevice mounts d on a file, which it makes. It serves until the last mount of it has gone.
func mountDevice(file string, d device) (unmount func() error, _ error) {
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		return nil, err
	}
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open /dev/fuse", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other,default_permissions", fd, unix.S_IFREG)
	if err := mount("keelson-lab", file, "fuse", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	go serveDevice(fd, d)
	return func() error { return os.NewSyscallError("unmount "+file, unix.Unmount(file, unix.MNT_DETACH)) }, nil
}

func serveDevice(fd int, d device) {
	defer func() { _ = unix.Close(fd) }()
	for request := make([]byte, 4*fuseMaxWrite); ; {
		size, err := unix.Read(fd, request)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) { // the latter is a request that was taken back
			continue
		} else if err != nil {
			return
		}
		opcode, id := binary.NativeEndian.Uint32(request[4:]), request[8:16]
		if opcode == fuseForget || opcode == fuseBatchForget || opcode == fuseInterrupt {
			continue // they have no reply
		}
		body, errno := answerFUSE(d, opcode, request[fuseInHeader:size])
		if errno != 0 {
			body = nil
		}
		header := append(encode([]int32{int32(fuseOutHeader + len(body)), -int32(errno)}), id...)
		_, _ = unix.Write(fd, append(header, body...)) // the caller may have been killed
	}
}

func answerFUSE(d device, opcode uint32, in []byte) ([]byte, unix.Errno) {
	switch opcode {
	case fuseInit:
		return encode([]uint32{fuseMajor, fuseMinor, 0, 0, 0, fuseMaxWrite}), 0
	case fuseGetattr:
		return encode(fuseAttributes{Inode: 1, Mode: unix.S_IFREG | 0o600, Links: 1}), 0
	case fuseOpen:
		return encode([]uint32{0, 0, fuseDirectIO, 0}), d.open()
	case fuseWrite:
		d.write(in[fuseWriteIn:])
		return encode([]uint32{uint32(len(in) - fuseWriteIn), 0}), 0
	case fuseIoctl:
		out, errno := d.ioctl(binary.NativeEndian.Uint32(in[12:]), in[fuseIoctlIn:])
		return append(make([]byte, fuseIoctlOut), out...), errno
	case fuseRelease:
		d.release()
		return nil, 0
	}
	return nil, unix.ENOSYS
}

func encode[T any](value T) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, value) // every caller's has a fixed size
	return encoded
}
