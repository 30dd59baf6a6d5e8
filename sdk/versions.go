package sdk

import (
	"context"
	"errors"

	"keelson.dev/keelson/sdk/private/wellknown"
)

// OutputVersion is an output of any component: what "keelson status" shows as its version.
const OutputVersion = "version"

// Differs reports whether the cluster runs another definition of the calling
// cluster-scoped component than this node has, as in the middle of an upgrade.
//
// The Check then has to say whether what runs works, whatever its version or
// settings. One that never asks is taken to look for its own definition, and
// what it finds is only a warning while the node differs.
func Differs(ctx context.Context, facts Facts) (bool, error) {
	value, err := facts.Output(ctx, wellknown.Inventory, wellknown.OutputDiffers)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return value == "true", err
}
