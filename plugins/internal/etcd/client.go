// Package etcd makes the few calls of etcd's gRPC API that an engine needs, and
// checks, repairs and restores a database file that no etcd has open.
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"keelson.dev/keelson/plugins/internal/knock"
)

// etcd's ports.
const (
	ClientPort = 2379
	PeerPort   = 2380
)

const (
	connectTimeout = 2 * time.Second
	// callTimeout is longer than a leader election.
	callTimeout = 6 * time.Second
)

// Client calls one member. It keeps no connection between calls, so it needs no closing.
type Client struct {
	Address netip.Addr
	TLS     *tls.Config
	// Knock gets the client through the firewall of a member that does not know this node's address.
	Knock knock.Key
}

// At returns a client of another member.
func (c Client) At(address netip.Addr) Client { return Client{address, c.TLS, c.Knock} }

func dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
}

// withConn runs use on a new connection, and adds the member's address to an error from etcd.
func (c Client) withConn(use func(grpc.ClientConnInterface) error) error {
	conn, err := grpc.NewClient("passthrough:///"+netip.AddrPortFrom(c.Address, ClientPort).String(),
		grpc.WithTransportCredentials(credentials.NewTLS(c.TLS)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			c.Knock.Knock(ctx, c.Address)
			return dial(ctx, address)
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	err = use(conn)
	if failure, fromEtcd := status.FromError(err); err != nil && fromEtcd {
		return fmt.Errorf("etcd at %s: %s", c.Address, failure.Message())
	}
	return err
}

// call makes one call within [callTimeout]. It takes a service's constructor and
// one of its methods, such as pb.NewKVClient and pb.KVClient.Range.
func call[Service, Request, Response any](
	ctx context.Context, c Client,
	newService func(grpc.ClientConnInterface) Service,
	method func(Service, context.Context, Request, ...grpc.CallOption) (Response, error),
	request Request,
) (response Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = c.withConn(func(conn grpc.ClientConnInterface) (err error) {
		response, err = method(newService(conn), ctx, request)
		return err
	})
	return response, err
}

// Listening says whether an etcd runs at an address, with or without quorum.
func Listening(ctx context.Context, address netip.Addr) bool {
	conn, err := dial(ctx, netip.AddrPortFrom(address, PeerPort).String())
	return err == nil && conn.Close() == nil
}

// Listening is [Listening] for a member that may not know this node's address.
func (c Client) Listening(ctx context.Context) bool {
	c.Knock.Knock(ctx, c.Address)
	return Listening(ctx, c.Address)
}
