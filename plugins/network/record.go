package network

import (
	"context"
	"encoding/json"
	"reflect"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const recordKey = "changes"

// record is what the plugin needs to undo a change, also in another boot.
type record struct {
	// Kept is the last table that was not undone, as it was written. It has the links' secrets.
	Kept json.RawMessage `json:"kept,omitempty"`
	// Reached is who answered under it. After a boot, the kernel knows no neighbour to ask.
	Reached reach `json:"reached,omitempty"`
	// Change is the one that is being tried, or that was undone.
	Change *change `json:"change,omitempty"`
	// Trial is set if Kept came while an OS release was on trial.
	Trial *trial `json:"trial,omitempty"`
}

// trial has the table from before it, which the older release brings back if the device falls back.
type trial struct {
	BootID string          `json:"bootID"`
	Before json.RawMessage `json:"before,omitempty"`
}

type change struct {
	// Table is the fingerprint of the new table.
	Table  string `json:"table"`
	Before reach  `json:"before"`
	Tries  int    `json:"tries"`
	BootID string `json:"bootID"`
	// Failure is why it was undone, and empty until then.
	Failure string `json:"failure,omitempty"`
	// Doubtful means that the undo did not bring the answers back, so the change may not have been the cause.
	Doubtful bool `json:"doubtful,omitempty"`
}

func readRecord(ctx context.Context, host *sdk.Host) (record, error) {
	return store.LoadState[record](ctx, host, recordKey)
}

func (r record) save(ctx context.Context, host *sdk.Host) error {
	return store.SaveState(ctx, host, recordKey, r)
}

// kept is false if there is none, or if a later release wrote keys that this one does not know.
func (r record) kept() (config, bool) {
	kept, err := sdk.DecodeConfig(r.Kept, defaults())
	return kept, r.Kept != nil && err == nil
}

func (r record) keeps(c config) bool {
	kept, found := r.kept()
	return found && reflect.DeepEqual(kept, c)
}

// fellBackTo says whether a later boot has the table from before a trial.
func (r record) fellBackTo(c config, boot string) bool {
	return r.Trial != nil && r.Trial.BootID != boot && record{Kept: r.Trial.Before}.keeps(c)
}

// keep saves the record that follows this one once the table has passed.
func (r record) keep(ctx context.Context, host *sdk.Host, table json.RawMessage, reached reach) error {
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil {
		return err
	}
	next := record{Kept: table, Reached: reached}
	if boot := bootID(host); onTrial && r.Trial != nil && r.Trial.BootID == boot {
		next.Trial = r.Trial
	} else if onTrial {
		next.Trial = &trial{BootID: boot, Before: r.Kept}
	}
	return next.save(ctx, host)
}

// restore puts the links as they were before the change.
func (r record) restore(ctx context.Context, host *sdk.Host) error {
	if kept, found := r.kept(); found {
		return kept.layOver(findCards(host)).activate(ctx, host)
	}
	return handBack(ctx, host)
}
