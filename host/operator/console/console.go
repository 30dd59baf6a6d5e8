// Package console shows on the device's screen and serial line what someone on site is asked to read out.
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// issueFile is what agetty prints above its prompt. It does so again when reloadFile is touched.
	issueFile  = "/run/issue.d/keelson.issue"
	reloadFile = "/run/agetty.reload"
	// kernelConsole may have no agetty, as a serial line under OpenRC.
	kernelConsole = "/dev/console"
	// readingTime keeps a boot from replacing the text faster than anyone can read it.
	readingTime = 3 * time.Second
	// writeTimeout gives up on a serial line whose other end has paused it.
	writeTimeout = 2 * time.Second
)

// Reporter has the sentence of "keelson why".
type Reporter interface {
	Brief() (*running.View, report.Device)
	NoteRead(ctx context.Context)
}

// Display is the feature that keeps the console's text true. It writes only to memory and to the terminal.
type Display struct {
	feature.Env
	Reporter Reporter

	shown   string
	shownAt time.Time
}

// Register shows the text again whenever it changes.
func (d *Display) Register(registry *feature.Registry) { registry.Follow(d.Log, d.update) }

func (d *Display) update(ctx context.Context) (time.Duration, error) {
	text := d.text(ctx)
	if text == d.shown {
		return 0, nil
	}
	if early := readingTime - time.Since(d.shownAt); early > 0 {
		return early, nil
	}
	d.shown, d.shownAt = text, time.Now()
	// In this order, so that an agetty on the same line does not write at the same time.
	if err := errors.Join(d.print(text), d.showAbovePrompt(text)); err != nil {
		d.Log.Debug("cannot show the status on the console", "cause", err)
	}
	return 0, nil
}

func (d *Display) text(ctx context.Context) string {
	d.Reporter.NoteRead(ctx)
	d.Running.NoteRead(ctx)
	v, device := d.Reporter.Brief()
	var identity map[string]string
	if v.Snapshot != nil {
		identity = d.Running.Outputs(ctx, v, sdk.Identity)
	}
	version := "Keelson " + device.Release
	if image := d.OSImage().Version; image != "" {
		version = fmt.Sprintf("%s (%s)", image, version)
	}
	const unknown = "none yet"
	return fmt.Sprintf("Node:     %s\nAddress:  %s\nVersion:  %s\nStatus:   %s\n\n",
		cmp.Or(identity[sdk.OutputNodeName], unknown), cmp.Or(identity[sdk.OutputNodeAddress], unknown),
		version, device.Summary)
}

func (d *Display) showAbovePrompt(text string) error {
	literal := strings.ReplaceAll(text, `\`, `\\`) // a backslash starts one of agetty's escapes
	if err := durable.WriteFile(d.Path(issueFile), []byte(literal), 0o644); err != nil {
		return err
	}
	now := time.Now()
	return ignoreMissing(os.Chtimes(d.Path(reloadFile), now, now)) // the first agetty makes it
}

// print opens the console each time, since a new agetty hangs up on all who have it open.
func (d *Display) print(text string) error {
	console, err := os.OpenFile(d.Path(kernelConsole), os.O_WRONLY|os.O_APPEND|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ignoreMissing(err)
	}
	_ = console.SetWriteDeadline(time.Now().Add(writeTimeout)) // what takes no deadline does not block
	// A line that agetty has set up does not return the carriage by itself.
	_, err = console.WriteString(strings.ReplaceAll("\n"+text, "\n", "\r\n"))
	return errors.Join(err, console.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
