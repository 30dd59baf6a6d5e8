package factoryreset

import (
	"context"
	"fmt"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// RequireDataDisks refuses a reset that could not reach the data disks, because nothing would mount them. Afterwards
// is too late to say so: the device has then forgotten them, and may be on its way to the next owner.
func RequireDataDisks(ctx context.Context, host *sdk.Host) error {
	_, data, err := knownData(ctx, host)
	points := slices.DeleteFunc(data.Paths, func(declared string) bool { return path.Dir(declared) != datadisk.Dir })
	if err != nil || len(points) == 0 {
		return err
	}
	if mounts, err := datadisk.HasMounter(ctx, host); mounts || err != nil {
		return err
	}
	return fmt.Errorf(`the data in %s cannot be erased while the plugin disks is off: turn it on, for which an empty `+
		`[plugins.disks] is enough, and run "keelson wait disks"; or add --force to leave the data`,
		kubeobject.Enumerate(points))
}
