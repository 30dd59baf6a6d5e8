package network

import (
	"context"
	"encoding/json"
	"reflect"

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
}

type change struct {
	// Table is the fingerprint of the new table.
	Table  string `json:"table"`
	Before reach  `json:"before"`
	Tries  int    `json:"tries"`
	BootID string `json:"bootID"`
	// Failure is why it was undone, and empty until then.
	Failure string `json:"failure,omitempty"`
}

func readRecord(ctx context.Context, host *sdk.Host) (r record, err error) {
	data, err := host.State.Get(ctx, recordKey)
	if err != nil {
		return r, sdk.IgnoreNotFound(err)
	}
	return r, json.Unmarshal(data, &r)
}

func (r record) save(ctx context.Context, host *sdk.Host) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return host.State.Put(ctx, recordKey, data)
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

// restore puts the links as they were before the change.
func (r record) restore(ctx context.Context, host *sdk.Host) error {
	if kept, found := r.kept(); found {
		return kept.layOver(findCards(host)).activate(ctx, host)
	}
	return handBack(ctx, host)
}
