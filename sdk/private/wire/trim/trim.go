// Package trim gives memory back to the kernel once a process has come to rest.
// Go's collector would keep twice what is live, and at least 4 MB, for ever.
package trim

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	quietFor = 5 * time.Second
	// worthwhile is the least growth that is trimmed, so that small jobs do not each cost a collection.
	worthwhile = 1 << 20
)

// Trimmer trims the heap after each burst of work. Its zero value is ready to use.
type Trimmer struct {
	mu    sync.Mutex
	timer *time.Timer
	// kept is what the heap retained after the last trim.
	kept atomic.Uint64
}

// Worked says that some work has ended. A trim follows if no more does for a while.
func (t *Trimmer) Worked() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		t.timer = time.AfterFunc(quietFor, t.trim)
	}
	t.timer.Reset(quietFor)
}

func (t *Trimmer) trim() {
	if kept := t.kept.Load(); retained() > kept+max(worthwhile, kept/4) {
		debug.FreeOSMemory()
		t.kept.Store(retained())
	}
}

// retained is the part of the heap that the kernel has not got back.
func retained() (bytes uint64) {
	const heap = "/memory/classes/heap/"
	samples := []metrics.Sample{{Name: heap + "objects:bytes"}, {Name: heap + "unused:bytes"}, {Name: heap + "free:bytes"}}
	metrics.Read(samples)
	for _, sample := range samples {
		bytes += sample.Value.Uint64()
	}
	return bytes
}
