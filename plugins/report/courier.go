package report

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

// maxBatchFailures keeps old reports from blocking new ones at a server whose refusal looks like a passing failure.
const maxBatchFailures = 3

// memory is what a change of config must not lose.
type memory struct {
	backlog  backlog
	wordings wordings
	clock    serverClock
	log      logCursor
	// previous is the report of the last attempt.
	previous fleetreport.Report
	// unreadySince is zero while the device is ready.
	unreadySince time.Time
}

// courier makes attempts, one at a time.
type courier struct {
	*memory
	client *fleetreport.Client
	// logs is nil unless the host's log is to be sent.
	logs *hostLog
	file string
	now  func() time.Time
	// inTouch means that the last attempt succeeded, so that the clock can be trusted.
	inTouch bool
	// batchFailures counts the attempts in a row that got as far as the backlog, and no further.
	batchFailures int
}

// outcome is how an attempt has ended.
type outcome struct {
	sent fleetreport.Stamped
	// err is why the report did not arrive, and trouble is what else went wrong.
	err, trouble error
	// dropped counts the old reports that the server has refused.
	dropped int
}

func newCourier(
	c config, path func(string) string, proxy func(*http.Request) (*url.URL, error), kept *memory,
) (_ *courier, err error) {
	client := func(address string) (*fleetreport.Client, error) {
		endpoint := c.endpoint(address)
		endpoint.Proxy = proxy
		return fleetreport.NewClient(endpoint)
	}
	made := &courier{memory: kept, file: path(backlogFile), now: time.Now}
	if made.client, err = client(c.URL); err == nil && c.LogURL != "" {
		made.logs = &hostLog{program: path(hostProgram)}
		made.logs.client, err = client(c.LogURL)
	}
	return made, err
}

// deliver sends the backlog and then a report, over one connection. If that fails, the report joins the backlog.
func (c *courier) deliver(ctx context.Context, report fleetreport.Report) (o outcome) {
	defer c.client.Close()
	c.backlog.load(c.file)
	isNews, taken := compare(c.previous, report) == major, c.now()
	c.previous = report
	if report.Ready {
		c.unreadySince = time.Time{}
	} else {
		if c.unreadySince.IsZero() {
			c.unreadySince = taken
		}
		report.UnreadyFor = taken.Sub(c.unreadySince)
	}
	present := entry{report: c.wordings.limit(report, taken), taken: taken}

	o.err = c.send(ctx, present, &o)
	switch c.inTouch = o.err == nil; {
	case o.err == nil && c.logs != nil:
		o.trouble = errors.Join(o.trouble, c.logs.send(ctx, &c.log, o.sent))
	case o.err != nil && !errors.Is(o.err, fleetreport.ErrRefused):
		// Heartbeats alone are not worth the flash.
		if c.backlog.add(present); isNews && c.clock.known() {
			o.trouble = c.backlog.save(c.file, &c.clock)
		}
	}
	return o
}

func (c *courier) send(ctx context.Context, present entry, o *outcome) error {
	if !c.inTouch {
		// This also keeps the backlog from being sent, time after time, to a server that is failing.
		if err := c.write(ctx); err != nil && !errors.Is(err, fleetreport.ErrRefused) {
			return err
		} else if c.client.Date().IsZero() {
			return errors.New("the server's answer has no Date header, from which a report takes its time")
		}
	}
	o.sent = present.stamped(&c.clock)
	// A server refuses a whole request for one sample that is too old. By default that is an hour, and with an
	// out-of-order window often a day. So each of those ages has a request of its own.
	for _, age := range []time.Duration{23 * time.Hour, 55 * time.Minute, time.Second} {
		batch, forget := c.backlog.take(o.sent.Time.Add(-age), &c.clock)
		if len(batch) == 0 {
			continue
		}
		for i := range batch {
			// Under the name that it had before its drop-in came, the device would be listed as silent for weeks.
			batch[i].Report.Site, batch[i].Report.Device = present.report.Site, present.report.Device
		}
		if err := c.write(ctx, batch...); err != nil {
			if c.batchFailures++; !errors.Is(err, fleetreport.ErrRefused) && c.batchFailures < maxBatchFailures {
				return err
			}
			o.dropped += len(batch)
		}
		c.batchFailures = 0
		forget()
	}
	if err := c.backlog.clear(c.file); err != nil {
		o.trouble = fmt.Errorf("delete the backlog: %w", err)
	}
	return c.write(ctx, o.sent)
}

func (c *courier) write(ctx context.Context, reports ...fleetreport.Stamped) error {
	err := c.client.Write(ctx, reports...)
	if err == nil || errors.Is(err, fleetreport.ErrRefused) {
		c.clock.set(c.now(), c.client.Date())
	}
	return err
}
