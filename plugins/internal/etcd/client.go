// Package etcd speaks the few calls of etcd's gRPC API that an engine needs,
// and prepares its database for a restore. etcd's own client would double a
// plugin's size, and k3s's etcd has no JSON gateway.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// etcd's ports.
const (
	ClientPort = 2379
	PeerPort   = 2380
)

const (
	connectWithin = 2 * time.Second
	// answerWithin outlasts an election.
	answerWithin = 6 * time.Second
)

// Client asks one member.
type Client struct {
	Address netip.Addr
	TLS     *tls.Config
}

// At returns a client of another member.
func (c Client) At(address netip.Addr) Client { return Client{address, c.TLS} }

func dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: connectWithin}).DialContext(ctx, "tcp", address)
}

func (c Client) connect() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+netip.AddrPortFrom(c.Address, ClientPort).String(),
		grpc.WithTransportCredentials(credentials.NewTLS(c.TLS)), grpc.WithContextDialer(dial))
}

// stream sends one request, on a connection of its own, and hands over each answer.
func (c Client) stream(ctx context.Context, method string, request message, take func(message) error) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	answers, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/etcdserverpb."+method, grpc.ForceCodec(verbatim{}),
		grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err == nil {
		err = answers.SendMsg(&request)
	}
	for err == nil {
		var answer message
		if err = answers.RecvMsg(&answer); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = take(answer)
		}
	}
	if failure, fromEtcd := status.FromError(err); fromEtcd {
		return fmt.Errorf("etcd at %s: %s", c.Address, failure.Message())
	}
	return err
}

func (c Client) call(ctx context.Context, method string, request message) (answer message, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	err = c.stream(ctx, method, request, func(only message) error {
		answer = only
		return nil
	})
	return answer, err
}

// Listening says whether an etcd runs at an address, with or without quorum.
func Listening(ctx context.Context, address netip.Addr) bool {
	conn, err := dial(ctx, netip.AddrPortFrom(address, PeerPort).String())
	return err == nil && conn.Close() == nil
}
