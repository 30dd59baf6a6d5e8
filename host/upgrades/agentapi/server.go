package agentapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	// maxRequest is far more than a URL and a signature.
	maxRequest = 64 << 10
	// callTimeout is generous for calls that return promptly, on a board that is busy writing its flash.
	// It must stay below the timeout of [socket.Client].
	callTimeout = 30 * time.Second
)

// Listen serves until stop is called. It replaces an existing socket file.
// The folder stays, because pods have it mounted.
func Listen(path string, calls socket.Calls) (stop func(), err error) {
	dir := filepath.Dir(path)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return nil, fmt.Errorf("make the upgrade socket's folder: %w", err)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("clear the old upgrade socket: %w", err)
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, fmt.Errorf("open the upgrade socket: %w", err)
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(fmt.Errorf("open the upgrade socket to pods: %w", err), listener.Close())
	}
	server := &http.Server{Handler: handler(calls), ReadTimeout: callTimeout}
	go func() { _ = server.Serve(listener) }() // it only ends by Close
	return func() { _ = server.Close() }, nil
}

func handler(calls socket.Calls) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/device", answer(calls.Device))
	mux.Handle("POST /v1/status", answer(calls.Status))
	mux.Handle("POST /v1/pause", answer(calls.Pause))
	mux.Handle("POST /v1/cancel", answer(calls.Cancel))
	mux.HandleFunc("POST /v1/start", func(w http.ResponseWriter, r *http.Request) {
		var request upgrade.Request
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&request)
		if err == nil {
			err = request.Validate()
		}
		if err != nil {
			http.Error(w, "bad request: "+err.Error(), http.StatusBadRequest)
			return
		}
		answer(func(ctx context.Context) (upgrade.Status, error) { return calls.Start(ctx, request) })(w, r)
	})
	return mux
}

func answer[Answer any](call func(context.Context) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		result, err := call(ctx)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the caller has gone
	}
}
