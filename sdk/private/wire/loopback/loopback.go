// Package loopback connects a plugin to a host within one process, for tests. It is
// apart from package wire so that no device's program links it.
package loopback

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
	"keelson.dev/keelson/sdk/private/wire"
)

const bufferSize = 64 << 10

// Connect serves a plugin in this process, over real gRPC on in-memory
// connections, until disconnect is called.
func Connect(
	plugin sdk.Plugin, log hclog.Logger, grace time.Duration,
) (client *wire.Client, disconnect func(), err error) {
	host := wire.NewHostServer(log)
	toHost, stopHost, err := serveInMemory(host.GRPC())
	if err != nil {
		return nil, nil, err
	}
	toPlugin, stopPlugin, err := serveInMemory(wire.NewServer(plugin, toHost, log).GRPC())
	if err != nil {
		stopHost()
		return nil, nil, err
	}
	return wire.NewClient(toPlugin, host, grace), func() { stopPlugin(); stopHost() }, nil
}

func serveInMemory(server *grpc.Server) (conn *grpc.ClientConn, stop func(), err error) {
	listener := bufconn.Listen(bufferSize)
	conn, err = grpc.NewClient("passthrough:memory", append(wire.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	)...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect in memory: %w", err)
	}
	go func() { _ = server.Serve(listener) }() // it ends only by Stop
	return conn, func() { _ = conn.Close(); server.Stop() }, nil
}
