package wire

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// HostServer answers what a plugin asks of the [sdk.Host] of a call in
// progress. The host's services get that call's context, values included.
type HostServer struct {
	log hclog.Logger

	mu    sync.Mutex
	calls map[string]*activeCall
}

// permit says what one call may do.
type permit struct {
	// call names it in errors: "Check of kubelet".
	call   string
	host   *sdk.Host
	writes bool
}

type activeCall struct {
	permit
	ctx      context.Context
	requests sync.WaitGroup
}

type permitKey struct{}

// NewHostServer returns a server with no call in progress.
func NewHostServer(log hclog.Logger) *HostServer {
	return &HostServer{log: log, calls: map[string]*activeCall{}}
}

// GRPC returns a gRPC server that has the host's service registered.
func (s *HostServer) GRPC() *grpc.Server {
	intercept := around(s.intercept)
	server := grpc.NewServer(serverOptions(intercept.unary, intercept.stream)...)
	pb.RegisterHostServiceServer(server, hostService{})
	return server
}

// begin issues a token. Its end also ends the requests that were made with it,
// and waits for them, so that no write of one call lands during the next.
func (s *HostServer) begin(ctx context.Context, allowed permit) (token string, end func()) {
	if allowed.host == nil {
		return rand.Text(), func() {}
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, permitKey{}, allowed))
	token, call := rand.Text(), &activeCall{permit: allowed, ctx: ctx}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[token] = call
	return token, func() {
		s.mu.Lock()
		delete(s.calls, token)
		s.mu.Unlock()
		cancel()
		call.requests.Wait()
	}
}

func (s *HostServer) enter(token string) *activeCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.calls[token]
	if call != nil {
		call.requests.Add(1)
	}
	return call
}

func (s *HostServer) intercept(request context.Context, method string, handle func(context.Context) error) error {
	call := s.enter(tokenOf(request))
	if call == nil {
		return encodeError(errors.New(
			"the call that this Host was given to has ended; use a Host only until its call returns"))
	}
	defer call.requests.Done()
	ctx, cancel := context.WithCancel(call.ctx)
	defer cancel()
	if deadline, ok := request.Deadline(); ok {
		var release context.CancelFunc
		ctx, release = context.WithDeadline(ctx, deadline)
		defer release()
	}
	defer context.AfterFunc(request, func() {
		if errors.Is(request.Err(), context.Canceled) { // a deadline arrives as itself
			cancel()
		}
	})()
	if err := ctx.Err(); err != nil {
		return encodeError(err)
	}
	return encodeError(recovering(ctx, s.log, method, handle))
}

// hostService handles requests that intercept has matched to their call.
type hostService struct {
	pb.UnimplementedHostServiceServer
}

func permitOf(ctx context.Context) permit {
	allowed, _ := ctx.Value(permitKey{}).(permit)
	return allowed
}

func hostOf(ctx context.Context) *sdk.Host { return permitOf(ctx).host }

// write makes a change, if the call may.
func write(ctx context.Context, what string, change func(*sdk.Host) error) error {
	allowed := permitOf(ctx)
	if !allowed.writes {
		return sdk.Permanent(fmt.Errorf("%s is refused during %s, which must change nothing; move it to Apply",
			what, allowed.call))
	}
	return change(allowed.host)
}
