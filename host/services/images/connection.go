package images

import (
	"context"
	"fmt"
	"net"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/reads"
)

// shortPoll is the first interval of the waits that have no event to end them.
const shortPoll = 10 * time.Millisecond

// dial prepares a connection that reconnects by itself. Its backoff starts over when
// the socket appears, so it can be both prompt and quiet.
func (s *Store) dial() (err error) {
	s.conn, err = grpc.NewClient("passthrough:///containerd",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", s.options.Socket)
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: shortPoll, Multiplier: 1.3, MaxDelay: 5 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithIdleTimeout(0), // so that there is only one first attempt: see followSocket
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(defaults.DefaultMaxRecvMsgSize)),
	)
	if err == nil {
		s.client, err = containerd.NewWithConn(s.conn)
	}
	if err != nil {
		return fmt.Errorf("make a client for containerd at %s: %w", s.options.Socket, err)
	}
	s.snapshots = s.client.SnapshotService(s.options.Snapshotter)
	return nil
}

func (s *Store) awaitConnection(ctx context.Context) error {
	if s.unusable != nil {
		return s.unusable
	}
	for {
		state := s.conn.GetState()
		switch state {
		case connectivity.Ready:
			return nil
		case connectivity.Shutdown:
			return errClosed
		default:
			s.conn.Connect()
		}
		progress.Report(ctx, "containerd to answer on "+s.options.Socket, "containerd")
		if !s.conn.WaitForStateChange(ctx, state) {
			return s.cannotAsk(context.Cause(ctx))
		}
	}
}

// followSocket dials again as soon as containerd makes its socket.
func (s *Store) followSocket() {
	for s.life.Err() == nil {
		changed, wake := context.WithCancel(s.life)
		set := reads.NewSet(wake)
		if err := s.watcher.Paths(reads.With(s.life, set), s.options.Socket); err != nil && s.life.Err() == nil {
			s.log.Warn("containerd's start will be noticed some seconds late", "error", err)
		}
		// gRPC's reset reads a map without its lock, so it must not run while the first attempt fills that map.
		if s.conn.GetState() == connectivity.TransientFailure {
			s.conn.ResetConnectBackoff()
		}
		<-changed.Done()
		set.Close()
	}
}
