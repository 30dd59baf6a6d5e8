package sdk

import (
	"context"
	"errors"
)

// Slot is provided by the plugin that owns the OS slots, on a device that has
// them. Its provider comes before [EngineFiles].
const Slot = "os-slot"

// Outputs of [Slot].
const (
	// OutputOnTrial is "true" until the running slot is committed, then "false".
	OutputOnTrial = "on-trial"
	// OutputSpareImages names the container images of the other slot, separated by spaces.
	// Any other component may publish it too, for images that the host must not prune.
	OutputSpareImages = "spare-images"
)

// CommittedFile is for the provider of [Slot] to create once a boot that has
// keelson.trial on the kernel's command line is committed. It calls the trial's timer off.
const CommittedFile = "/run/keelson-trial/committed"

// OnTrial reports whether the device may yet fall back to its other slot.
// Nothing that the older release could not undo or read may happen until then.
// While no plugin says, the host goes by the kernel's command line and [CommittedFile].
func OnTrial(ctx context.Context, facts Facts) (bool, error) {
	value, err := facts.Output(ctx, Slot, OutputOnTrial)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return value == "true", err
}
