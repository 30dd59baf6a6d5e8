// Package wire carries the contract of package sdk over gRPC, in both
// directions. A [Server] is the plugin's end; a [Client] and a [HostServer] are
// the host's. Plugin authors need only packages serve and plugintest.
package wire

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// Protocol is the version in the handshake. It changes only for a break.
const Protocol = 1

// What the host puts in a plugin's environment.
const (
	// CookieKey and CookieValue tell a plugin that it was not run by hand.
	CookieKey   = "KEELSON_PLUGIN"
	CookieValue = "started-by-keelson"
	// HostSocketKey names the Unix socket of the [HostServer].
	HostSocketKey = "KEELSON_HOST_SOCKET"
	// LifelineKey names the descriptor of a pipe that ends when the host does.
	LifelineKey = "KEELSON_LIFELINE_FD"
	// LogLevelKey names the lowest level that the host logs, as hclog spells it.
	LogLevelKey = "KEELSON_LOG_LEVEL"
)

const (
	// MaxMessage bounds a message in either direction. That is several times
	// the largest add-ons' manifests, and a small device can afford it.
	MaxMessage = 32 << 20
	// maxHeaders bounds the metadata, which an error's text travels in.
	maxHeaders = 4 << 20
	// maxStreams bounds the requests that one connection has open.
	maxStreams = 256
	// window is fixed, or gRPC would follow each message with pings to size it.
	window = 1 << 20
	// chunkSize is the most that one message of a byte stream carries.
	chunkSize = 32 << 10

	tokenKey = "keelson-call"
)

// DialOptions sets the protocol's limits on a connection.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage), grpc.MaxCallSendMsgSize(MaxMessage)),
		grpc.WithMaxHeaderListSize(maxHeaders),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
	}
}

// DialHost returns a connection to a [HostServer], which opens on first use.
func DialHost(socket string) (*grpc.ClientConn, error) {
	options := append(DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn, err := grpc.NewClient("unix:"+socket, options...)
	if err != nil {
		return nil, fmt.Errorf("connect to the host at %s: %w", socket, err)
	}
	return conn, nil
}

func serverOptions(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxSendMsgSize(MaxMessage),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.UnaryInterceptor(unary),
		grpc.StreamInterceptor(stream),
	}
}

func withToken(ctx context.Context, token string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(tokenKey, token))
}

func tokenOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, tokenKey); len(values) > 0 {
		return values[0]
	}
	return ""
}

// around runs a request's handler, under a context of its choosing.
type around func(ctx context.Context, method string, handle func(context.Context) error) error

func (a around) unary(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	var response any
	err := a(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		response, err = handler(ctx, request)
		return err
	})
	return response, err
}

func (a around) stream(
	server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	return a(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(server, contextStream{stream, ctx})
	})
}

type contextStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s contextStream) Context() context.Context { return s.ctx }
