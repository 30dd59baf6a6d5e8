package plan

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

// FileSet works out the files that a component keeps.
type FileSet func(ctx context.Context, host *sdk.Host) ([]fileset.File, error)

// Apply writes the files that differ.
func (set FileSet) Apply(ctx context.Context, host *sdk.Host) error {
	files, err := set(ctx, host)
	if err != nil {
		return err
	}
	return fileset.Write(host, files)
}

// Check has drifted if a file differs.
func (set FileSet) Check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	files, err := set(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return fileset.Check(ctx, host, files)
}
