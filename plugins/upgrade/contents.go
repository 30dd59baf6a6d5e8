package upgrade

import (
	"context"
	"io"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// contents is what a slot has in it.
type contents struct {
	Release upgrade.Release `json:"release"`
	// Root identifies the slot's first bytes.
	Root artifact.Blob `json:"root"`
	// Index is as in the manifest, if this node has kept it for others.
	Index artifact.Blob `json:"index,omitzero"`
	// Committed means that the node has run it, other than on trial.
	Committed bool `json:"committed,omitempty"`
}

// runningContents reports false for a slot that something else wrote, as in the factory.
func (j *job) runningContents() (contents, bool) {
	has, known := j.state.Slots[j.boot.slot]
	return has, known && has.Release.Version == j.boot.release.Version
}

// runningSize says how much of the running slot to read. A slot may be many times
// as large as its root, so one of unknown size is guessed from the next.
func (j *job) runningSize(next artifact.Manifest) int64 {
	if has, known := j.runningContents(); known {
		return has.Root.Size
	}
	return 2 * next.Root.Size
}

// describeRunning returns what the slots will be known to have while the other is being written.
func (j *job) describeRunning(ctx context.Context, next artifact.Manifest) map[slot]contents {
	has, known := j.runningContents()
	if !known {
		root, err := j.config.measureSlot(ctx, j.host, j.boot.slot, j.runningSize(next))
		if err != nil { // an upgrade may be the cure
			j.host.Log.Warn("cannot read the running slot, so there will be no rollback to it", "error", err)
			return map[slot]contents{}
		}
		has = contents{Root: root}
	}
	has.Release, has.Committed = j.boot.release, true
	return map[slot]contents{j.boot.slot: has}
}

func (c config) measureSlot(ctx context.Context, host *sdk.Host, s slot, size int64) (artifact.Blob, error) {
	file, err := c.openSlot(host, s)
	if err != nil {
		return artifact.Blob{}, err
	}
	defer func() { _ = file.Close() }()
	return measure(ctx, io.NewSectionReader(file, 0, size))
}
