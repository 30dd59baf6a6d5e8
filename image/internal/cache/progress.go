package cache

import (
	"context"
	"io"
	"log"
	"sync"
	"time"

	"keelson.dev/keelson/sdk/private/retry"
)

// heartbeat is how often a long step shows that it is still going.
const heartbeat = 30 * time.Second

// progress writes whole lines, so that steps can overlap and logs stay readable.
type progress struct{ out *log.Logger }

func newProgress(w io.Writer) *progress { return &progress{out: log.New(w, "  ", 0)} }

func (p *progress) printf(format string, args ...any) { p.out.Printf(format, args...) }

func (p *progress) start(doing string) (finish func(error)) {
	if doing == "" {
		return func(error) {}
	}
	began := time.Now()
	running, stop := context.WithCancel(context.Background())
	p.printf("%s ...", doing)
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for retry.Sleep(running, heartbeat) == nil {
			p.printf("%s ... %s so far", doing, time.Since(began).Round(time.Second))
		}
	})
	return func(err error) {
		stop()
		ticking.Wait()
		if err == nil {
			p.printf("%s: done in %s", doing, time.Since(began).Round(100*time.Millisecond))
		}
	}
}
