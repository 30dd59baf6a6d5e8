package wire

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"keelson.dev/keelson/sdk"
)

// Loopback serves a plugin in this process, over real gRPC on in-memory
// connections, until disconnect is called.
func Loopback(plugin sdk.Plugin, log hclog.Logger, grace time.Duration) (client *Client, disconnect func(), err error) {
	host := NewHostServer(log)
	toHost, stopHost, err := serveInMemory(host.GRPC())
	if err != nil {
		return nil, nil, err
	}
	toPlugin, stopPlugin, err := serveInMemory(NewServer(plugin, toHost, log).GRPC())
	if err != nil {
		stopHost()
		return nil, nil, err
	}
	return NewClient(toPlugin, host, grace), func() { stopPlugin(); stopHost() }, nil
}

func serveInMemory(server *grpc.Server) (conn *grpc.ClientConn, stop func(), err error) {
	listener := bufconn.Listen(2 * chunkSize)
	conn, err = grpc.NewClient("passthrough:memory", append(DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	)...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect in memory: %w", err)
	}
	go func() { _ = server.Serve(listener) }() // it ends only by Stop
	return conn, func() { _ = conn.Close(); server.Stop() }, nil
}
