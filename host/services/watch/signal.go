package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/scheduler/reads"
)

// anyTopic is a change that wakes every reader, or a reader that every change wakes.
const anyTopic = ""

// signal turns the kernel's events into wake-ups, from its first subscriber on.
type signal struct {
	what string
	// follow calls changed for each event, until its result is closed.
	follow  func(changed func(topic string)) (io.Closer, error)
	readers reads.Topics[string]

	mu        sync.Mutex
	following io.Closer
}

func (s *signal) note(ctx context.Context, topic string) error {
	return reads.Note(ctx, func(wake func()) (func(), error) { return s.subscribe(topic, wake) })
}

func (s *signal) changed(topic string) {
	s.readers.ChangedWhere(func(read string) bool { return read == topic || read == anyTopic || topic == anyTopic })
}

func (s *signal) subscribe(topic string, wake func()) (func(), error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.following == nil {
		following, err := s.follow(s.changed)
		if err != nil {
			return nil, fmt.Errorf("watch %s: %w", s.what, err)
		}
		s.following = following
	}
	return s.readers.Subscribe(topic, wake), nil
}

func (s *signal) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	following := s.following
	if s.following = nil; following == nil {
		return nil
	}
	return following.Close()
}

func mountSignal() *signal {
	return &signal{what: "the mounts", follow: func(changed func(topic string)) (io.Closer, error) {
		fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		return poll(fd, unix.POLLPRI, func() { changed(anyTopic) }) // polling takes the event
	}}
}

// clockSignal is a timer that never expires, which the kernel cancels each time the clock is set.
func clockSignal() *signal {
	return &signal{what: "the clock", follow: func(changed func(topic string)) (io.Closer, error) {
		fd, err := openClockTimer()
		if err != nil {
			return nil, err
		}
		return poll(fd, unix.POLLIN, func() {
			_, _ = unix.Read(fd, make([]byte, 8)) // ECANCELED, which arms it again
			changed(anyTopic)
		})
	}}
}

func openClockTimer() (int, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return 0, err
	}
	never := &unix.ItimerSpec{Value: unix.NsecToTimespec(math.MaxInt64)}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, never, nil); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// poll owns fd, and calls handle for each event until its result is closed.
func poll(fd int, events int16, handle func()) (io.Closer, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	go func() {
		defer func() { _, _ = unix.Close(fd), unix.Close(pipe[0]) }()
		for {
			fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(pipe[0]), Events: unix.POLLIN}}
			_, err := unix.Poll(fds, -1)
			if errors.Is(err, unix.EINTR) {
				continue
			}
			if err != nil || fds[1].Revents != 0 {
				return
			}
			handle()
		}
	}()
	return os.NewFile(uintptr(pipe[1]), "pipe"), nil
}
