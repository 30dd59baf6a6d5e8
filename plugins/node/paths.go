package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

func pathsComponent(config config) sdk.Component {
	return sdk.Component{
		Name:  pathsName,
		Stall: longStall,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if len(config.WaitForMounts)+len(config.WaitForPaths) == 0 {
				return sdk.Ready(), nil
			}
			// A path may also appear because something was mounted above it.
			if err := host.Watch.Mounts(ctx); err != nil {
				return sdk.Status{}, err
			}
			if status, err := checkMounted(host, config.WaitForMounts); !status.Ready {
				return status, err
			}
			return checkExist(ctx, host, config.WaitForPaths)
		},
	}
}

func checkMounted(host *sdk.Host, points []string) (sdk.Status, error) {
	if len(points) == 0 {
		return sdk.Ready(), nil
	}
	mounts, err := mounttable.Read(host)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, point := range points {
		resolved := resolve(host, point)
		if mount := mounts.Containing(resolved); mount.Mountpoint == "" || mount.Mountpoint != resolved ||
			mount.FSType == "autofs" {
			return sdk.Waiting("a filesystem to be mounted at %s", point), nil
		}
	}
	return sdk.Ready(), nil
}

func checkExist(ctx context.Context, host *sdk.Host, paths []string) (sdk.Status, error) {
	for _, path := range paths {
		if err := host.Watch.Paths(ctx, path); err != nil {
			return sdk.Status{}, err
		}
		if _, err := os.Stat(host.Path(path)); errors.Is(err, fs.ErrNotExist) {
			// Files in /sys and /proc appear without an event.
			return sdk.Waiting("%s to exist", path).WithRecheck(time.Second), nil
		} else if err != nil {
			return sdk.Status{}, err
		}
	}
	return sdk.Ready(), nil
}
