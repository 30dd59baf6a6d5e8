package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"
)

// frame is one line of a response: an answer, or the error that ends it.
type frame[Answer any] struct {
	Answer *Answer `json:"answer,omitempty"`
	Error  string  `json:"error,omitempty"`
	Done   bool    `json:"done,omitempty"`
}

// Server answers on the control socket.
type Server struct {
	mux *http.ServeMux
}

// NewServer returns a server with no calls.
func NewServer() *Server { return &Server{mux: http.NewServeMux()} }

// Listen serves until stop is called. The socket's folder must be private
// already, and the caller the only host: a socket that is there is stale.
func (s *Server) Listen(socket string) (stop func(), err error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("clear the old control socket: %w", err)
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("restrict the control socket: %w", err), listener.Close())
	}
	server := &http.Server{Handler: s.mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it only ends by Close
	return func() { _ = server.Close() }, nil
}

// Handle has the server answer the call.
func (c Call[Request, Answer]) Handle(s *Server, handle func(context.Context, Request) (Answer, error)) {
	Stream[Request, Answer](c).Handle(s, func(ctx context.Context, request Request, send func(Answer) error) error {
		answer, err := handle(ctx, request)
		if err != nil {
			return err
		}
		return send(answer)
	})
}

// Handle has the server answer the stream.
func (c Stream[Request, Answer]) Handle(
	s *Server, handle func(ctx context.Context, request Request, send func(Answer) error) error,
) {
	s.mux.HandleFunc("POST /"+string(c), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		err := json.NewDecoder(r.Body).Decode(&request)
		if err == nil {
			send := func(answer Answer) error { return writeFrame(w, frame[Answer]{Answer: &answer}) }
			err = handle(r.Context(), request, send)
		}
		finish(w, err)
	})
}

func writeFrame[Answer any](w http.ResponseWriter, f frame[Answer]) error {
	if err := json.NewEncoder(w).Encode(f); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

func finish(w http.ResponseWriter, err error) {
	last := frame[None]{Done: true}
	if err != nil {
		last.Error = err.Error()
	}
	_ = writeFrame(w, last) // the caller has gone
}
