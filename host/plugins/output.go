package plugins

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
)

const (
	// A plugin's output is read no faster than this, so that a flood blocks the
	// plugin and does not keep the host busy.
	readRate, readBurst = 256 << 10, 1 << 20
	// Beyond this many lines a second, and the burst, lines are dropped to limit wear on
	// the device's flash. A line counts once more for each lineUnit bytes.
	lineRate, lineBurst, lineUnit = 10, 1000, 256
	// maxLine is where a line is cut off.
	maxLine = 32 << 10
)

// output passes what a plugin prints to the host's log.
type output struct {
	life   context.Context
	root   hclog.Logger
	log    hclog.Logger
	bytes  *rate.Limiter
	lines  *rate.Limiter
	notice rate.Sometimes
	// flooded is set once a line has been dropped.
	flooded atomic.Bool

	mu          sync.Mutex
	crash, last string
}

func newOutput(life context.Context, log hclog.Logger, plugin string) *output {
	return &output{
		life: life, root: log, log: log.Named(plugin), notice: rate.Sometimes{Interval: time.Minute},
		bytes: rate.NewLimiter(readRate, readBurst), lines: rate.NewLimiter(lineRate, lineBurst),
	}
}

// consume logs a pipe until it ends, even with an error.
func (o *output) consume(pipe io.Reader) {
	stream := o.stream()
	_, _ = io.Copy(stream, pipe)
	stream.flush()
}

func (o *output) stream() *lineWriter { return &lineWriter{output: o} }

// lastLines returns the first line of the last Go crash report, and the last line.
func (o *output) lastLines() (crash, last string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return excerpt(o.crash), excerpt(o.last)
}

func (o *output) line(line string) {
	crashed := strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	o.remember(line, crashed)
	if !o.lines.AllowN(time.Now(), 1+len(line)/lineUnit) {
		o.flooded.Store(true)
		o.notice.Do(func() { o.log.Warn("the plugin prints too much, so some of its lines are dropped") })
		return
	}
	var entry map[string]any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber() // numbers are only printed, digit for digit
	switch {
	case crashed:
		o.log.Error(line)
	case decoder.Decode(&entry) == nil && entry["@message"] != nil:
		o.structured(entry)
	default:
		o.log.Info(line)
	}
}

func (o *output) remember(line string, crashed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last = line; crashed {
		o.crash = line
	}
}

// structured logs one of hclog's JSON lines, under the name that it was given.
func (o *output) structured(entry map[string]any) {
	log := o.log
	if component, _ := entry["@module"].(string); component != "" {
		log = o.root.Named(component)
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, key, entry[key])
		}
	}
	message, _ := entry["@message"].(string)
	levelName, _ := entry["@level"].(string)
	level := hclog.LevelFromString(levelName)
	if level == hclog.NoLevel || level == hclog.Off {
		level = hclog.Info
	}
	o.remember(message, false)
	log.Log(level, message, pairs...)
}

// lineWriter cuts one stream into lines.
type lineWriter struct {
	output  *output
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, maxLine) {
		_ = w.output.bytes.WaitN(w.output.life, len(chunk)) // a dead plugin's last lines need not wait
		for piece := range bytes.Lines(chunk) {
			w.partial = append(w.partial, piece[:min(len(piece), maxLine-len(w.partial))]...)
			if piece[len(piece)-1] == '\n' {
				w.flush()
			}
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if line := bytes.TrimRight(w.partial, " \r\n"); len(line) > 0 {
		w.output.line(string(line))
	}
	w.partial = w.partial[:0]
}
