package wire

import (
	"context"
	"io"
	"sync"
	"time"

	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// flushTimeout bounds how long Close waits for the API to take what was written.
const flushTimeout = 5 * time.Second

func (k remoteKube) Stream(ctx context.Context, path, subprotocol string) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := k.open(ctx, &pb.KubeStreamOpen{Path: path, Subprotocol: subprotocol})
	if err != nil {
		cancel()
		return nil, err
	}
	reader, pipe := io.Pipe()
	go func() {
		defer cancel()
		receiveInto(pipe, stream.Recv, (*pb.KubeStreamResponse).GetData)
	}()
	context.AfterFunc(ctx, func() { pipe.CloseWithError(ctx.Err()) })
	out := &sender[pb.KubeStreamRequest]{send: stream.Send}
	return remoteStream{
		Reader: reader,
		Writer: out.writer(func(chunk []byte) *pb.KubeStreamRequest {
			return &pb.KubeStreamRequest{Event: &pb.KubeStreamRequest_Data{Data: chunk}}
		}),
		close: sync.OnceFunc(func() {
			defer time.AfterFunc(flushTimeout, cancel).Stop()
			_ = reader.Close() // neither of these fails
			out.close()
			_ = stream.CloseSend()
			<-ctx.Done()
		}),
	}, nil
}

// open returns once the host has the WebSocket open.
func (k remoteKube) open(ctx context.Context, open *pb.KubeStreamOpen) (pb.HostService_KubeStreamClient, error) {
	stream, err := k.host.KubeStream(ctx)
	if err != nil {
		return nil, err
	}
	// If this fails, Recv says why.
	_ = stream.Send(&pb.KubeStreamRequest{Event: &pb.KubeStreamRequest_Open{Open: open}})
	_, err = stream.Recv()
	return stream, decodeError(err)
}

type remoteStream struct {
	io.Reader
	io.Writer
	close func()
}

func (s remoteStream) Close() error {
	s.close()
	return nil
}
