package watch

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// followNetlink calls drain whenever messages have come for these groups, until
// its result is closed. drain must leave nothing unread, since the poller
// reports only what comes later.
//
// It waits in Go's own poller, as messages may come every second: each call
// that blocks a thread keeps the runtime's monitor awake for 10 ms.
func followNetlink(protocol int, groups uint32, drain func(fd int)) (io.Closer, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	go func() {
		_ = raw.Read(func(fd uintptr) (done bool) { // until the socket is closed
			drain(int(fd))
			return false
		})
	}()
	return socket, nil
}
