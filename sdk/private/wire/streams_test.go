package wire_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func runCommand(ctx context.Context, t *testing.T, call sdk.Invocation, run func(sdk.Invocation) error) error {
	command := sdk.Command{Run: func(_ context.Context, _ *sdk.Host, call sdk.Invocation) error { return run(call) }}
	return across(t, sdk.Component{Commands: []sdk.Command{command}}).Commands[0].Run(ctx, &sdk.Host{}, call)
}

func cat(call sdk.Invocation) error { return second(io.Copy(call.Stdout, call.Stdin)) }

func TestACommandStreamsBothWays(t *testing.T) {
	input := strings.Repeat("\x00\xff123", 1<<20)
	var stdout, stderr bytes.Buffer
	call := sdk.Invocation{Args: []string{"a", "b c"}, Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr}
	err := runCommand(t.Context(), t, call, func(call sdk.Invocation) error {
		return errors.Join(cat(call), second(fmt.Fprintf(call.Stderr, "%q", call.Args)), errors.New("failed"))
	})
	same(t, stdout.String() == input, true)
	same(t, stderr.String(), `["a" "b c"]`)
	same(t, fmt.Sprint(err), "failed")
}

func TestInputIsReadOnlyOnDemand(t *testing.T) {
	input := strings.NewReader("the rest of a script")
	ok(t, runCommand(t.Context(), t, sdk.Invocation{Stdin: input}, func(sdk.Invocation) error { return nil }))
	same(t, int64(input.Len()), input.Size())
}

func TestBrokenInputIsNotTakenForItsEnd(t *testing.T) {
	broken := sdk.Invocation{Stdin: iotest.ErrReader(errors.New("cut"))}
	err := runCommand(t.Context(), t, broken, func(call sdk.Invocation) error {
		same(t, errors.Is(cat(call), context.Canceled), true)
		return nil
	})
	same(t, fmt.Sprint(err), "read the command's input: cut")
}

func TestACallerThatStopsReadingCanStillCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	idle, _ := io.Pipe()
	unread, stdout := io.Pipe()
	defer func() { ok(t, errors.Join(idle.Close(), unread.Close())) }()
	go func() { _, _ = unread.Read(make([]byte, 1)); cancel() }()
	err := runCommand(ctx, t, sdk.Invocation{Stdin: idle, Stdout: stdout}, func(call sdk.Invocation) error {
		return errors.Join(second(call.Stdout.Write(make([]byte, 8<<20))), cat(call))
	})
	same(t, errors.Is(err, context.Canceled), true)
}

func TestKubeStream(t *testing.T) {
	device, received := memhost.New(t.TempDir()), make(chan []byte)
	device.Kube.HandleStream("/greet", func(stream io.ReadWriter) { _, _ = io.WriteString(stream, "hello") })
	device.Kube.HandleStream("/sink", func(stream io.ReadWriter) { data, _ := io.ReadAll(stream); received <- data })
	ok(t, inApply(t.Context(), t, device.Host(), func(ctx context.Context, host *sdk.Host) error {
		same(t, errors.Is(second(host.Kube.Stream(ctx, "/absent", "")), sdk.ErrNotFound), true)
		greeting, greetErr := host.Kube.Stream(ctx, "/greet", "")
		sink, sinkErr := host.Kube.Stream(ctx, "/sink", "")
		if err := errors.Join(greetErr, sinkErr, second(host.Kube.Stream(ctx, "/sink", ""))); err != nil {
			return err
		}
		text, err := io.ReadAll(greeting)
		same(t, string(text), "hello")
		return errors.Join(err, second(sink.Write(make([]byte, 1<<20))), sink.Close())
	}))
	// One was closed, with nothing lost; the other ended with the call.
	same(t, len(<-received)+len(<-received), 1<<20)
}
