package network

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// maxTries ends the tries of a change during which the device, Keelson or the LAN goes down each time.
const maxTries = 3

// apply keeps a change only if the device then reaches as much as before. Otherwise it puts the links back and
// fails permanently, on which the host returns to the last good config. It does not leave the links to that,
// because the host may have no config to return to, or one without this plugin.
func (n network) apply(ctx context.Context, host *sdk.Host) error {
	r, err := readRecord(ctx, host)
	if err != nil {
		return err
	}
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil {
		return err
	}
	if r.keeps(n.config) {
		was := r
		if r.Change != nil && r.Change.Failure == "" { // it was taken back before its end
			r.Change = nil
		}
		if !onTrial {
			r.Trial = nil
		}
		if r.Change != was.Change || r.Trial != was.Trial {
			err = r.save(ctx, host)
		}
		return errors.Join(err, n.activate(ctx, host))
	}
	// The older release's table may reach less than the newer one's did, and that release has no other to run.
	fellBack := !onTrial && r.fellBackTo(n.config, bootID(host))
	if n.config.UndoAfter == 0 || fellBack || (r.Kept == nil && !hasBeenReady(host)) {
		if err := n.activate(ctx, host); err != nil {
			return err
		}
		return r.keep(ctx, host, n.table, nil)
	}
	if r.Change, err = n.prepare(ctx, host, r); err != nil {
		return err
	}
	return n.try(ctx, host, r)
}

func (n network) activate(ctx context.Context, host *sdk.Host) error {
	return n.config.layOver(findCards(host)).activate(ctx, host)
}

// hasBeenReady is false in a device's first boot, when there is nothing to go back to.
func hasBeenReady(host *sdk.Host) bool {
	_, err := os.Stat(host.Path(wellknown.LastGoodConfig))
	return err == nil
}

// prepare returns the change to try, with what the device reached before it.
func (n network) prepare(ctx context.Context, host *sdk.Host, r record) (*change, error) {
	next, last := &change{Table: sdk.Fingerprint(n.table), BootID: bootID(host)}, r.Change
	if last != nil && last.Failure == "" { // it was interrupted, so the links are not as they were
		if next.Before = last.Before; last.Table == next.Table {
			next.Tries = last.Tries
		}
		return next, nil
	}
	if err := r.restore(ctx, host); err != nil {
		return nil, err
	}
	undone := last != nil && last.Table == next.Table
	if undone && last.BootID == next.BootID && !last.Doubtful {
		return nil, last.refusal()
	}
	known := r.Reached
	if undone {
		known = last.Before
	}
	now, err := n.survey(ctx, host, known)
	switch {
	case err != nil:
		return nil, err
	case undone && last.Doubtful && now.loss(last.Before) == "":
		next.Tries = last.Tries
	case undone && (last.BootID == next.BootID || now.sharesAMachine(last.Before)):
		return nil, last.refusal()
	case undone:
		// The device may have been moved to where the change fits. Or the LAN is off, which must not let it pass.
		now = last.Before
	}
	next.Before = now
	return next, nil
}

// try records the change before it touches a link, so that the next Apply judges it by the same measure.
func (n network) try(ctx context.Context, host *sdk.Host, r record) error {
	c := r.Change
	c.Tries++
	if err := r.save(ctx, host); err != nil {
		return err
	}
	var reached reach
	if c.Tries > maxTries {
		c.Failure = fmt.Sprintf("it was interrupted %d times", maxTries)
	} else if err := n.activate(ctx, host); err != nil {
		c.Failure = err.Error()
	} else if reached, c.Failure, err = n.await(ctx, host, c.Before, "trying"); err != nil {
		c.Failure = err.Error()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.Failure == "":
		return r.keep(ctx, host, n.table, reached)
	}
	host.Log.Warn("undoing the change", "cause", c.Failure)
	// A full disk must not keep the links from being put back.
	if err := errors.Join(r.save(ctx, host), r.restore(ctx, host)); err != nil {
		return err
	}
	// Kubernetes goes on once this returns, and should find its old address.
	_, stillLost, err := n.await(ctx, host, c.Before, "undoing")
	if c.Doubtful = stillLost != "" && c.Tries < maxTries; c.Doubtful {
		err = r.save(ctx, host)
	}
	if err != nil {
		return err
	}
	return c.refusal()
}

func (c change) refusal() error {
	if c.Doubtful {
		return sdk.Permanent(fmt.Errorf("the change to [plugins.network] was undone, because %s; the undo did not "+
			`bring the answers back, so the LAN may be down: once it is up, run "keelson reload"`, c.Failure))
	}
	return sdk.Permanent(fmt.Errorf("the change to [plugins.network] was undone, because %s; "+
		`correct it, or try it again with another undo_after ("0s" keeps it untested)`, c.Failure))
}

func bootID(host *sdk.Host) string {
	id, _ := os.ReadFile(host.Path("/proc/sys/kernel/random/boot_id")) // without one, all boots count as the same
	return strings.TrimSpace(string(id))
}
