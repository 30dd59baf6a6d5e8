package upgrade

import (
	"context"
	"fmt"
	"strings"
)

// report shows the step's progress in both "keelson status" and "keelson upgrade".
func (j *job) report(ctx context.Context, percent int, waiting string) {
	j.mu.Lock()
	if ctx.Err() == nil {
		j.percent, j.waiting = percent, waiting
	}
	j.mu.Unlock()
	status := j.state.status()
	text := fmt.Sprintf("release %s, which is in the phase %s", status.Version, status.Phase)
	if reason := status.Reason + waiting; reason != "" {
		text += ": " + reason
	}
	_ = j.host.Progress.Report(ctx, text, fmt.Sprint(status.Phase, " ", percent, "%")) // no reason to stop the upgrade
}

// oneLine fits an error on a line of a status.
func oneLine(err error) string {
	return fmt.Sprintf("%.1000s", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
}

// meter counts the bytes that pass, and fails once the step is over.
type meter struct {
	stopped     func() error
	show        func(percent int, note string)
	note        string
	done, total int64
	shown       int
}

func (j *job) meter(ctx context.Context, total int64) *meter {
	show := func(percent int, note string) { j.report(ctx, percent, note) }
	return &meter{stopped: ctx.Err, show: show, total: total, shown: -1}
}

func (m *meter) Write(data []byte) (int, error) {
	m.set(m.done + int64(len(data)))
	return len(data), m.stopped()
}

func (m *meter) set(done int64) {
	if m.done = done; m.percent() != m.shown {
		m.shown = m.percent()
		m.show(m.shown, m.note)
	}
}

func (m *meter) percent() int { return int(m.done * 100 / max(1, m.total)) }
