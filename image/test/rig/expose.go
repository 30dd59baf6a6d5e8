package rig

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"keelson.dev/keelson/image/lab/machine"
)

// Expose lets the lab's nodes reach a port of the workstation's loopback, as that port of the bridge's address,
// until ctx ends. The lab need have no node yet.
func (l Lab) Expose(ctx context.Context, local netip.AddrPort) {
	// There is a new bridge whenever the first node comes on. On one that is served already, the port is taken.
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		nodes, _ := os.ReadDir(l.Dir) // a lab that is gone has none
		for _, node := range nodes {
			if listener, err := (machine.Node{Dir: filepath.Join(l.Dir, node.Name())}).Listen(local.Port()); err == nil {
				context.AfterFunc(ctx, func() { _ = listener.Close() })
				go passOn(ctx, listener, local)
			}
		}
	}
}

func passOn(ctx context.Context, listener *net.TCPListener, to netip.AddrPort) {
	for {
		client, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := new(net.Dialer).DialTCP(ctx, "tcp4", netip.AddrPort{}, to)
			if err != nil {
				_ = client.SetLinger(0) // a reset, as from a closed port
				return
			}
			defer func() { _ = server.Close() }()
			defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
			var directions sync.WaitGroup
			directions.Go(func() { _, _ = io.Copy(server, client); _ = server.CloseWrite() })
			directions.Go(func() { _, _ = io.Copy(client, server); _ = client.CloseWrite() })
			directions.Wait()
		}()
	}
}
