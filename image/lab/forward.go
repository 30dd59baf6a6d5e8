package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
)

// Ports pairs a TCP port of the workstation's loopback with one of a node.
type Ports struct {
	// Local is 0 for any that is free.
	Local, Node uint16
}

// ParsePorts reads PORT, LOCAL:PORT or :PORT, as kubectl port-forward does.
func ParsePorts(arg string) (Ports, error) {
	local, node, paired := strings.Cut(arg, ":")
	if !paired {
		node = local
	} else if local == "" {
		local = "0"
	}
	from, localErr := strconv.ParseUint(local, 10, 16)
	to, nodeErr := strconv.ParseUint(node, 10, 16)
	if localErr != nil || nodeErr != nil || to == 0 {
		return Ports{}, fmt.Errorf("%q is not PORT or LOCAL:PORT with ports from 1 to 65535, such as 8080:30080", arg)
	}
	return Ports{Local: uint16(from), Node: uint16(to)}, nil
}

// Forward passes connections to a node until ctx ends, through its reboots and power
// cuts. It prints each address that it listens on to out, and each failure to problems.
func (l Lab) Forward(ctx context.Context, name string, ports []Ports, out, problems io.Writer) error {
	if _, err := l.load(name); err != nil {
		return err
	}
	return forward(ctx, ports, forwarder{name: name, out: out, problems: problems,
		dial: func(ctx context.Context, port uint16) (*net.TCPConn, error) {
			node, err := l.load(name) // it may have been made again, with another address
			if err != nil {
				return nil, err
			}
			return node.Machine.Dial(ctx, port)
		}})
}

type forwarder struct {
	name          string
	dial          func(ctx context.Context, port uint16) (*net.TCPConn, error)
	out, problems io.Writer
}

func forward(ctx context.Context, ports []Ports, f forwarder) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listeners := make([]*net.TCPListener, len(ports))
	for i, pair := range ports {
		local := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), pair.Local)
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(local))
		if err != nil {
			return fmt.Errorf("%w; give another local port, or :%d for any that is free", err, pair.Node)
		}
		defer func() { _ = listener.Close() }()
		listeners[i] = listener
	}
	var servers sync.WaitGroup
	failed := make(chan error, len(ports))
	for i, listener := range listeners {
		_, _ = fmt.Fprintf(f.out, "Forwarding %s to port %d of %s\n", listener.Addr(), ports[i].Node, f.name)
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		servers.Go(func() { failed <- f.serve(ctx, listener, ports[i].Node) })
	}
	err := <-failed
	cancel()
	servers.Wait()
	return err
}

func (f forwarder) serve(ctx context.Context, listener *net.TCPListener, port uint16) error {
	for {
		client, err := listener.AcceptTCP()
		if err != nil && ctx.Err() == nil {
			return err
		} else if err != nil {
			return nil
		}
		go f.relay(ctx, client, port)
	}
}

func (f forwarder) relay(ctx context.Context, client *net.TCPConn, port uint16) {
	node, err := f.dial(ctx, port)
	if err != nil {
		_, _ = fmt.Fprintf(f.problems, "cannot reach port %d of %s: %v\n", port, f.name, err)
		reset(client)
		return
	}
	abort := func() { reset(client); reset(node) }
	defer context.AfterFunc(ctx, abort)()
	// One side's end of input is passed on, and the other may still answer.
	pass := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			abort()
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() { pass(node, client) })
	directions.Go(func() { pass(client, node) })
	directions.Wait()
	_, _ = client.Close(), node.Close()
}

// reset closes a connection so that its peer cannot take a part of an answer for the whole.
func reset(conn *net.TCPConn) { _, _ = conn.SetLinger(0), conn.Close() }
