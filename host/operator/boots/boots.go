// Package boots remembers the device's recent boots and why each ended.
package boots

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/host/services/state"
)

const (
	stateKey = "boots"
	kept     = 50
	// Unexplained is why a boot ended that recorded no reason.
	Unexplained = "power cut or crash"
	stopped     = "shut down by the init system"
)

// Boot is one boot of the machine, however often the host restarted in it.
type Boot struct {
	ID      string `json:"id"`
	Release string `json:"release"`
	// Started is by the wall clock, which may have been wrong.
	Started time.Time `json:"started"`
	// ReadySeconds is the uptime at which the device first was ready.
	ReadySeconds float64 `json:"readySeconds,omitempty"`
	// Ended is empty for the present boot.
	Ended string `json:"ended,omitempty"`
}

// Log is the list of boots. It works on in memory when the disk does not.
type Log struct {
	bucket state.Bucket

	mu    sync.Mutex
	boots []Boot
}

// Begin records the present boot. The log is usable even with an error.
func Begin(ctx context.Context, bucket state.Bucket, id, release string) (*Log, error) {
	boots, loadErr := state.Load[[]Boot](ctx, bucket, stateKey)
	if last := len(boots) - 1; last < 0 || boots[last].ID != id {
		if last >= 0 && boots[last].Ended == "" {
			boots[last].Ended = Unexplained
		}
		boots = append(boots, Boot{ID: id, Release: release, Started: time.Now().UTC().Truncate(time.Second)})
	}
	log := &Log{bucket: bucket, boots: boots[max(0, len(boots)-kept):]}
	if loadErr != nil {
		return log, loadErr
	}
	return log, log.update(ctx, func(boot *Boot) { boot.Ended = "" })
}

// Recorded returns the boots as the host last saved them, and changes nothing.
func Recorded(bucket state.Bucket) ([]Boot, error) {
	var boots []Boot
	data, err := bucket.Peek(stateKey)
	if err == nil {
		err = json.Unmarshal(data, &boots)
	}
	return boots, err
}

// Ready records the first time that the device was ready.
func (l *Log) Ready(ctx context.Context, uptime time.Duration) error {
	return l.update(ctx, func(boot *Boot) {
		if boot.ReadySeconds == 0 {
			boot.ReadySeconds = uptime.Round(100 * time.Millisecond).Seconds()
		}
	})
}

// Rebooting records why the boot is about to end, or with "" that it is not after all.
func (l *Log) Rebooting(ctx context.Context, reason string) error {
	return l.update(ctx, func(boot *Boot) {
		boot.Ended = ""
		if reason != "" {
			boot.Ended = "rebooted: " + reason
		}
	})
}

// Stopping records an orderly end, unless a better reason is known.
func (l *Log) Stopping(ctx context.Context) error {
	return l.update(ctx, func(boot *Boot) {
		if boot.Ended == "" {
			boot.Ended = stopped
		}
	})
}

// All returns the boots, the present one last.
func (l *Log) All() []Boot {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.boots)
}

func (l *Log) update(ctx context.Context, change func(*Boot)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.boots[len(l.boots)-1])
	return state.Save(ctx, l.bucket, stateKey, l.boots)
}
