package backup

import (
	"context"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// stateFile is not in the host's state, so that a change by one component has the others' Checks called.
const stateFile = dataDir + "/state.json"

// state is what a device knows of its backups. Only a factory reset erases it.
type state struct {
	// Writer is random, and tells this device's backups from those of the one before or after it.
	// A device that has one is not looking for a backup to restore, even after a reset.
	Writer string `json:"writer,omitempty"`
	// Follows is the backup that this device was restored from.
	Follows serial `json:"follows,omitzero"`
	// Last is the last good backup.
	Last lastBackup `json:"last,omitzero"`
	// HeardOldBox means that the device which made the backups has run while this one was blank.
	HeardOldBox bool `json:"heardOldBox,omitempty"`
	// Restoring lasts from the choice of a backup until the node has a cluster.
	Restoring *restoring `json:"restoring,omitempty"`
	// Occupied lists the folders that the restore left alone, as they had data. It lasts until the next backup.
	Occupied []string `json:"occupied,omitempty"`
	// LonghornPending lasts from the choice of a backup until Longhorn has all its volumes.
	LonghornPending bool `json:"longhornPending,omitempty"`
}

type lastBackup struct {
	Number int `json:"number"`
	// Repository is its name.
	Repository string `json:"repository"`
	// Began has no boot if another device made it.
	Began moment `json:"began"`
	// Changing lists the folders that changed while they were read.
	Changing []string `json:"changing,omitempty"`
}

type restoring struct {
	// Name, Time and Members are those of the backup.
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	Members int       `json:"members,omitempty"`
	// Mounts must be there before folders are restored to them.
	Mounts []string `json:"mounts,omitempty"`
	// Begun means that some may have been.
	Begun bool `json:"begun,omitempty"`
}

func readState(ctx context.Context, host *sdk.Host) (state, error) {
	return store.ReadWithBackup[state](ctx, host, stateFile)
}

func updateState(ctx context.Context, host *sdk.Host, change func(*state)) error {
	return store.UpdateWithBackup(ctx, host, stateFile, change)
}

// continues says whether this device's data comes after that of a backup.
func (s state) continues(b serial) bool {
	return b.Writer == s.Writer || b.Writer == s.Follows.Writer && b.Number <= s.Follows.Number
}
