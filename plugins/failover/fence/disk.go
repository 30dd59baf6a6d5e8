package fence

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk/private/retry"
)

// followSettings keeps the last settings while the file is missing or damaged.
func (d *daemon) followSettings(ctx context.Context, changes chan<- Settings) {
	var last os.FileInfo
	for path := d.root.path(SettingsFile); retry.Sleep(ctx, protocol.Period/2) == nil; {
		info, err := os.Stat(path)
		if err != nil || (last != nil && os.SameFile(last, info) && last.ModTime().Equal(info.ModTime())) {
			continue
		}
		settings, err := load[Settings](path)
		if err != nil || len(settings.Roster.Members) == 0 {
			continue
		}
		select {
		case changes <- settings:
			last = info
		case <-ctx.Done():
		}
	}
}

// saveWaivers starts a write if one is due. It sends what was saved, or nil.
func (d *daemon) saveWaivers(saved chan<- protocol.Waivers) {
	waivers := d.machine.Unsaved()
	if d.saving || waivers == nil {
		return
	}
	d.saving = true
	go func() {
		if err := d.keep(waivers); err != nil {
			d.log.Error("could not free another node of its promise", "error", err)
			waivers = nil
		}
		saved <- waivers
	}()
}

// keep writes nothing once a factory reset has erased the key. No later run can testify under that key, so the waivers
// hold without the file.
func (d *daemon) keep(waivers protocol.Waivers) error {
	if _, err := os.Stat(d.root.path(KeyFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return save(d.root.path(waiversFile), waivers)
}
