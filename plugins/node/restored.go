package node

import (
	"context"
	"encoding/json"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
)

// nameToRestore returns the name of the node that this blank device replaces, unless it has that name already.
// No cluster knows the device yet, so this is the one time that its name may change.
func nameToRestore(ctx context.Context, host *sdk.Host) (string, error) {
	name, err := recovery.Name(ctx, host)
	if name == "" {
		return "", err
	}
	kept, err := readKeptName(ctx, host)
	if kept.Name == name {
		return "", nil
	}
	return name, sdk.IgnoreNotFound(err)
}

func (i identity) takeRestoredName(ctx context.Context, host *sdk.Host) error {
	name, err := nameToRestore(ctx, host)
	if err != nil || name == "" {
		return err
	}
	host.Log.Info("taking the name of the node whose backup is restored", "name", name)
	data, _ := json.Marshal(keptName{Name: name, Template: i.template}) // two strings
	return host.State.Put(ctx, nameKey, data)
}

func (i identity) applyRestored(ctx context.Context, host *sdk.Host) error {
	if err := i.takeRestoredName(ctx, host); err != nil {
		return err
	}
	return i.apply(ctx, host)
}

func (i identity) checkRestored(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if name, err := nameToRestore(ctx, host); err != nil || name != "" {
		return sdk.Drifted("this device replaces node %s", name), err
	}
	return i.check(ctx, host)
}

// orRestored raises the floor to the time of the backup that is being restored, so that its certificates are valid.
func (f floor) orRestored(ctx context.Context, host *sdk.Host) floor {
	if made, _ := recovery.Time(ctx, host); made.After(f.time) { // one that is unknown is zero
		return floor{made, "when the restored backup was made"}
	}
	return f
}
