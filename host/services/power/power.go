// Package power reboots the device, and records why for the next boot to show.
package power

import (
	"context"
	"errors"
	"strings"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk"
)

const (
	// importTimeout is short, since an import that is cut off goes on in the next boot.
	importTimeout = time.Minute
	importPoll    = 500 * time.Millisecond
)

// Switch implements [sdk.Power].
type Switch struct {
	feature.Env
	Boots *boots.Log
	Init  interface{ Reboot(context.Context) error }
}

// Reboot first lets running image imports end, so that a node's state is at rest when an engine saves it.
func (s Switch) Reboot(ctx context.Context, reason string) error {
	for began := time.Now(); time.Since(began) < importTimeout && ctx.Err() == nil; time.Sleep(importPoll) {
		imports := s.Running.Latest().Images.Imports()
		if len(imports) == 0 {
			break
		}
		progress.Report(ctx, "the import of "+imports[0].Image+" to end, before the reboot", imports[0].Image)
	}
	return s.RebootNow(ctx, reason)
}

// RebootNow goes ahead even if the reason cannot be recorded: a full disk is a good reason to reboot.
func (s Switch) RebootNow(ctx context.Context, reason string) error {
	if strings.TrimSpace(reason) == "" {
		return sdk.Permanent(errors.New("a reboot needs a reason, for the next boot to show"))
	}
	s.Log.Warn("rebooting", "reason", reason)
	if err := s.Boots.Rebooting(ctx, reason); err != nil {
		s.Log.Warn("cannot record the reason for the reboot", "cause", err)
	}
	err := s.Init.Reboot(ctx)
	if err == nil || ctx.Err() != nil { // the shutdown itself may have ended the call
		return err
	}
	return errors.Join(err, s.Boots.Rebooting(ctx, ""))
}
