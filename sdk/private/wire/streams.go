package wire

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// sender lets several goroutines send on one gRPC stream, and none after close.
type sender[M any] struct {
	mu     sync.Mutex
	send   func(*M) error
	closed bool
}

func (s *sender[M]) message(message *M) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return io.ErrClosedPipe
	}
	return decodeError(s.send(message))
}

// close waits for a send in progress.
func (s *sender[M]) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// writer sends what is written to it, a chunk to a message.
func (s *sender[M]) writer(wrap func(chunk []byte) *M) io.Writer {
	return writerFunc(func(data []byte) (int, error) {
		written := 0
		for chunk := range slices.Chunk(data, chunkSize) {
			// gRPC may keep a message after Send, and a Writer may not keep data.
			if err := s.message(wrap(bytes.Clone(chunk))); err != nil {
				return written, err
			}
			written += len(chunk)
		}
		return written, nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }

// receiveInto feeds a stream's bytes to a pipe, and ends it as the stream ends.
// Once the reader has closed, the rest is dropped.
func receiveInto[M any](pipe *io.PipeWriter, receive func() (*M, error), unwrap func(*M) []byte) {
	for {
		message, err := receive()
		if err != nil {
			pipe.CloseWithError(decodeError(err))
			return
		}
		if data := unwrap(message); len(data) > 0 {
			_, _ = pipe.Write(data)
		}
	}
}
