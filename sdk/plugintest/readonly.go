package plugintest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
)

// The wire refuses a Check's writes through the host. This file covers the device's
// files, which a plugin writes without asking the host.

// readOnly fails the test if work changes a file.
func (d *Device) readOnly(call string, work func()) {
	d.t.Helper()
	if err := wrote(call, d.TouchedFiles(work)); err != nil {
		d.t.Fatalf("%v", err)
	}
}

type readingCall[R any] = func(context.Context, *sdk.Host) (R, error)

// mustNotWrite is readOnly for a function that a test calls itself, perhaps on another
// goroutine and beside an Apply. A change is blamed on it only if it ran alone.
func mustNotWrite[R any](d *Device, name string, call readingCall[R]) readingCall[R] {
	if call == nil {
		return nil
	}
	return func(ctx context.Context, host *sdk.Host) (result R, err error) {
		endedBefore := d.ended.Load()
		changes := d.TouchedFiles(func() { result, err = call(ctx, host) })
		if alone := d.begun.Load() == endedBefore+1; alone && len(changes) > 0 {
			err = errors.Join(err, wrote(name, changes))
		}
		return result, err
	}
}

// route counts the calls to components.
func (d *Device) route(_ context.Context, call func(*wire.Client) error) error {
	d.begun.Add(1)
	defer d.ended.Add(1)
	return call(d.client)
}

func wrote(call string, changes []string) error {
	if len(changes) == 0 {
		return nil
	}
	return fmt.Errorf("%s must change nothing, but did: %s", call, strings.Join(changes, ", "))
}
