package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	invokePath = "invoke"
	// heartbeat finds out that the caller has gone while its input is unread.
	heartbeat = time.Second
)

// invocation opens the request's body, and the command's input follows it.
type invocation struct {
	Name string
	Args []string
	Dir  string
}

type output struct {
	Stdout, Stderr []byte `json:",omitempty"`
}

// Invoke runs a plugin's command with streamed input and output.
func (c Client) Invoke(ctx context.Context, name string, call sdk.Invocation) error {
	header, err := json.Marshal(invocation{Name: name, Args: call.Args, Dir: call.Dir})
	if err != nil {
		return err
	}
	// The transport waits for its body's Read, and a terminal's may never
	// return. A pipe can be closed under it.
	body, input := io.Pipe()
	defer func() { _ = body.Close() }()
	defer context.AfterFunc(ctx, func() { _ = body.Close() })()
	go func() {
		_, err := io.Copy(input, io.MultiReader(bytes.NewReader(header), call.Stdin))
		input.CloseWithError(err)
	}()
	return exchange(ctx, c, invokePath, body, func(out output) error {
		_, stdoutErr := call.Stdout.Write(out.Stdout)
		_, stderrErr := call.Stderr.Write(out.Stderr)
		return errors.Join(stdoutErr, stderrErr)
	})
}

// HandleInvoke has the server run plugins' commands. The context given to run
// ends when the caller goes away.
func (s *Server) HandleInvoke(run func(ctx context.Context, name string, call sdk.Invocation) error) {
	s.mux.HandleFunc("POST /"+invokePath, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
		var header invocation
		decoder := json.NewDecoder(r.Body)
		if err := decoder.Decode(&header); err != nil {
			finish(w, err)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		out := &duplex{w: w, gone: cancel}
		var beating sync.WaitGroup
		beating.Go(func() { out.beat(ctx) })
		err := run(ctx, header.Name, sdk.Invocation{
			Args:   header.Args,
			Dir:    header.Dir,
			Stdin:  io.MultiReader(decoder.Buffered(), r.Body),
			Stdout: writerFunc(func(data []byte) error { return out.send(output{Stdout: data}) }),
			Stderr: writerFunc(func(data []byte) error { return out.send(output{Stderr: data}) }),
		})
		cancel()
		beating.Wait()
		out.finish(err)
	})
}

// duplex lets a command's streams share one response.
type duplex struct {
	mu   sync.Mutex
	w    http.ResponseWriter
	gone context.CancelFunc
}

func (d *duplex) send(out output) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.w == nil {
		return io.ErrClosedPipe
	}
	err := writeFrame(d.w, frame[output]{Answer: &out})
	if err != nil {
		d.gone()
	}
	return err
}

func (d *duplex) beat(ctx context.Context) {
	for d.send(output{}) == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
		}
	}
}

func (d *duplex) finish(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	finish(d.w, err)
	d.w = nil
}

type writerFunc func(data []byte) error

func (write writerFunc) Write(data []byte) (int, error) {
	if err := write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}
