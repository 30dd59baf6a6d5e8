package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func (s stub) command(described *pb.Command) sdk.Command {
	run := func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		terminal := &terminal{Invocation: call, gone: ctx.Done(), hangUp: cancel}
		start := &pb.CommandStart{Target: s.target(host), Name: described.GetName(), Args: call.Args, Dir: text(call.Dir)}
		allowed := permit{call: "command " + start.GetName(), host: host, writes: true}
		err := s.route(ctx, func(client *Client) error {
			return client.call(ctx, allowed, func(ctx context.Context) error {
				return terminal.run(ctx, client.plugin, start)
			})
		})
		if failure := terminal.failure(); failure != nil {
			return failure
		}
		return err
	}
	return sdk.Command{Name: described.GetName(), Usage: described.GetUsage(), Summary: described.GetSummary(), Run: run}
}

// terminal connects a command to its caller's input and output.
type terminal struct {
	sdk.Invocation
	gone   <-chan struct{}
	hangUp context.CancelFunc

	mu     sync.Mutex
	failed error
}

func (t *terminal) run(ctx context.Context, plugin pb.PluginServiceClient, start *pb.CommandStart) error {
	stream, err := plugin.Command(ctx)
	if err != nil {
		return err
	}
	// If this fails, Recv says why.
	_ = stream.Send(&pb.CommandRequest{Event: &pb.CommandRequest_Start{Start: start}})
	feed := sync.OnceFunc(func() { go t.feed(stream) })
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if response.GetWantStdin() {
			feed()
		}
		t.show(t.Stdout, response.GetStdout())
		t.show(t.Stderr, response.GetStderr())
	}
}

func (t *terminal) feed(stream pb.PluginService_CommandClient) {
	if t.Stdin != nil {
		out := &sender[pb.CommandRequest]{send: stream.Send}
		_, err := io.Copy(out.writer(func(chunk []byte) *pb.CommandRequest {
			return &pb.CommandRequest{Event: &pb.CommandRequest_Stdin{Stdin: chunk}}
		}), t.Stdin)
		// EOF is how Send says that the command has ended. After any other error
		// the input stays open, or the command would take a part of it for the whole.
		if err != nil && !errors.Is(err, io.EOF) {
			t.fail(fmt.Errorf("read the command's input: %w", err))
			return
		}
	}
	_ = stream.CloseSend() // it never fails
}

// show does not wait for a caller that has gone, or the plugin would be taken
// for stuck.
func (t *terminal) show(to io.Writer, data []byte) {
	select {
	case <-t.gone:
		return
	default:
	}
	if to == nil || len(data) == 0 {
		return
	}
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		if _, err := to.Write(data); err != nil {
			t.fail(fmt.Errorf("write the command's output: %w", err))
		}
	}()
	select {
	case <-shown:
	case <-t.gone:
	}
}

func (t *terminal) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed == nil {
		t.failed = err
	}
	t.hangUp()
}

func (t *terminal) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed
}
