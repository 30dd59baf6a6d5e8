package report

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

const (
	// hostProgram reads the host's log under either init system.
	hostProgram = "/usr/bin/keelson"
	// maxLogBatch is a few boots' worth. It and logPerDay are bytes of text, before compression.
	maxLogBatch, logPerDay = 64 << 10, 512 << 10
	maxLogLine             = 2000
	readLogTimeout         = time.Minute
)

// hostLog sends the lines of "keelson logs" that are new, without known secrets.
type hostLog struct {
	program string
	client  *fleetreport.Client
}

// logCursor says how far the log has been sent. It is only in memory, so a boot begins with the last one's end.
type logCursor struct {
	// last is the last line sent that has a time, and so is unlike any other.
	last   string
	budget *rate.Limiter
}

// send dates the lines by a report. Each has the device's own idea of the time in its text.
func (h *hostLog) send(ctx context.Context, cursor *logCursor, with fleetreport.Stamped) error {
	if cursor.budget == nil {
		cursor.budget = rate.NewLimiter(rate.Limit(logPerDay/day.Seconds()), 2*maxLogBatch)
	}
	if cursor.budget.TokensAt(with.Time) < maxLogBatch {
		return nil
	}
	news, err := h.read(ctx, cursor.last)
	if err != nil {
		return fmt.Errorf("read the host's log: %w", err)
	} else if len(news.lines) == 0 {
		return nil
	}
	defer h.client.Close()
	cursor.budget.AllowN(with.Time, news.size)
	header := http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"gzip"}}
	if err = h.client.Post(ctx, news.encode(with), header); err == nil || errors.Is(err, fleetreport.ErrRefused) {
		cursor.last = news.last
	}
	if err != nil {
		return fmt.Errorf("the host's log does not arrive: %w", err)
	}
	return nil
}

func (h *hostLog) read(ctx context.Context, after string) (logTail, error) {
	ctx, cancel := context.WithTimeout(ctx, readLogTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, h.program, "logs", "--scrub")
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return logTail{}, err
	}
	tail, err := tailAfter(output, after)
	return tail, errors.Join(err, command.Wait())
}

// logTail is the end of a log.
type logTail struct {
	lines         []string
	size, skipped int
	// last is the next [logCursor.last].
	last string
}

// tailAfter returns the newest lines that follow an entry, and fit in a batch. If the entry is gone, all follow it.
func tailAfter(log io.Reader, after string) (logTail, error) {
	tail, scanner := logTail{last: after}, bufio.NewScanner(log)
	scanner.Buffer(nil, 1<<20)
	for old := false; scanner.Scan(); {
		line := scanner.Text()
		if continues := line == "" || line[0] == ' '; !continues {
			old, tail.last = line == after, line
		}
		if old {
			tail = logTail{last: after}
			continue
		}
		if line = fleetreport.Plain(line, maxLogLine); line != "" {
			tail.lines, tail.size = append(tail.lines, line), tail.size+len(line)
		}
		for tail.size > maxLogBatch {
			tail.lines, tail.size, tail.skipped = tail.lines[1:], tail.size-len(tail.lines[0]), tail.skipped+1
		}
	}
	return tail, scanner.Err()
}

// encode returns the body of a push. A nanosecond between lines keeps their order.
func (t logTail) encode(with fleetreport.Stamped) []byte {
	type stream struct {
		Labels map[string]string `json:"stream"`
		Values [][2]string       `json:"values"`
	}
	s := stream{Labels: map[string]string{
		"job": "keelson", fleetreport.LabelSite: with.Report.Site, fleetreport.LabelDevice: with.Report.Device,
	}}
	if t.skipped > 0 {
		t.lines = append([]string{fmt.Sprintf(`(%d earlier lines are only in "keelson logs")`, t.skipped)}, t.lines...)
	}
	for i, line := range t.lines {
		s.Values = append(s.Values, [2]string{strconv.FormatInt(with.Time.UnixNano()+int64(i), 10), line})
	}
	var body bytes.Buffer
	zipped := gzip.NewWriter(&body)
	_ = json.NewEncoder(zipped).Encode(map[string][]stream{"streams": {s}}) // plain data, into memory
	_ = zipped.Close()
	return body.Bytes()
}
