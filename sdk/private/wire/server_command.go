package wire

import (
	"context"
	"io"
	"slices"
	"sync"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// Command runs one of a component's commands.
func (s *Server) Command(stream pb.PluginService_CommandServer) error {
	first, err := stream.Recv()
	if err != nil {
		return decodeError(err)
	}
	ctx, start := stream.Context(), first.GetStart()
	component, host := s.find(ctx, start.GetTarget())
	index := slices.IndexFunc(component.Commands, func(c sdk.Command) bool { return c.Name == start.GetName() })
	if index < 0 || component.Commands[index].Run == nil {
		return undescribed(start.GetTarget(), "command "+start.GetName())
	}
	out := &sender[pb.CommandResponse]{send: stream.Send}
	defer out.close()
	return component.Commands[index].Run(ctx, host, sdk.Invocation{
		Args:  start.GetArgs(),
		Dir:   start.GetDir(),
		Stdin: commandInput(ctx, stream, out),
		Stdout: out.writer(func(chunk []byte) *pb.CommandResponse {
			return &pb.CommandResponse{Event: &pb.CommandResponse_Stdout{Stdout: chunk}}
		}),
		Stderr: out.writer(func(chunk []byte) *pb.CommandResponse {
			return &pb.CommandResponse{Event: &pb.CommandResponse_Stderr{Stderr: chunk}}
		}),
	})
}

// commandInput asks for the caller's input on the first read. A read that is
// blocked returns when ctx ends.
func commandInput(
	ctx context.Context, stream pb.PluginService_CommandServer, out *sender[pb.CommandResponse],
) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	ask := sync.OnceValue(func() error {
		go receiveInto(writer, stream.Recv, (*pb.CommandRequest).GetStdin)
		return out.message(&pb.CommandResponse{Event: &pb.CommandResponse_WantStdin{WantStdin: true}})
	})
	return readerFunc(func(data []byte) (int, error) {
		if err := ask(); err != nil {
			return 0, err
		}
		return reader.Read(data)
	})
}
