package wire

import (
	"context"
	"fmt"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
	"keelson.dev/keelson/sdk/private/wire/trim"
)

// Server serves an [sdk.Plugin].
type Server struct {
	pb.UnimplementedPluginServiceServer
	plugin sdk.Plugin
	host   grpc.ClientConnInterface
	log    hclog.Logger
	memory trim.Trimmer

	mu         sync.Mutex
	components []sdk.Component
	running    map[string]context.CancelFunc
}

// NewServer returns a server whose components reach a [HostServer] over host.
func NewServer(plugin sdk.Plugin, host grpc.ClientConnInterface, log hclog.Logger) *Server {
	return &Server{plugin: plugin, host: host, log: log, running: map[string]context.CancelFunc{}}
}

// GRPC returns a gRPC server that has the plugin registered.
func (s *Server) GRPC(extra ...grpc.ServerOption) *grpc.Server {
	intercept := around(s.intercept)
	server := grpc.NewServer(append(serverOptions(intercept.unary, intercept.stream), extra...)...)
	pb.RegisterPluginServiceServer(server, s)
	return server
}

// intercept makes a call cancellable by its token.
func (s *Server) intercept(ctx context.Context, method string, handle func(context.Context) error) error {
	token := tokenOf(ctx)
	if token == "" { // Cancel, or one of go-plugin's own services
		return handle(ctx)
	}
	defer s.memory.Worked()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.running[token] = cancel
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, token)
	}()
	return encodeError(recovering(ctx, s.log, method, handle))
}

// Cancel ends the context of a running call.
func (s *Server) Cancel(_ context.Context, request *pb.CancelRequest) (*pb.CancelResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cancel, found := s.running[request.GetToken()]
	if found {
		cancel()
	}
	return &pb.CancelResponse{Found: found}, nil
}

// Info introduces the plugin.
func (s *Server) Info(context.Context, *pb.InfoRequest) (*pb.InfoResponse, error) {
	info, err := s.plugin.Info()
	return &pb.InfoResponse{
		Name: info.Name, Version: info.Version, Summary: info.Summary, Schema: info.Schema, Stateless: info.Stateless,
	}, err
}

// Describe replaces the description in force, unless it fails.
func (s *Server) Describe(ctx context.Context, request *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	setup, err := decodeSetup(request)
	if err != nil {
		return nil, err
	}
	components, err := s.plugin.Describe(ctx, setup)
	response := &pb.DescribeResponse{Watched: setup.Watched()}
	if err == nil {
		err = encodeDescription(response, components)
	}
	if err != nil {
		failure, _ := encodeFailure(err)
		response.Components, response.Refusal = nil, &pb.Refusal{Message: text(err.Error()), Failure: failure}
		return response, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.components = components
	return response, nil
}

// encodeDescription also proves that the response can be sent: a description
// that never reaches the host must not come into force.
func encodeDescription(response *pb.DescribeResponse, components []sdk.Component) (err error) {
	if response.Components, err = tryEach(components, encodeComponent); err != nil {
		return err
	}
	data, err := proto.Marshal(response)
	if err != nil {
		return fmt.Errorf("write the description: %w", err)
	}
	if len(data) > MaxMessage {
		return fmt.Errorf("the description takes %d MiB, and the protocol's limit is %d MiB", len(data)>>20, MaxMessage>>20)
	}
	return nil
}
