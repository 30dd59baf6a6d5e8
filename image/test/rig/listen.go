package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// ListenInside opens a TCP socket in the network of a node's first process, which lasts for that boot.
func ListenInside(ctx context.Context, pid int, address string) (net.Listener, error) {
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer func() { _ = network.Close() }()
	var listener net.Listener
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
		}
	}()
	<-done
	return listener, err
}
