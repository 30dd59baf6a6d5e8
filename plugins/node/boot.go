package node

import (
	"context"
	"errors"
	"os"

	"keelson.dev/keelson/sdk"
)

// beforeFirstStart calls tidy once per boot of the machine, and only if the
// service is not running already.
func beforeFirstStart(ctx context.Context, host *sdk.Host, service, chore string, tidy func() error) error {
	marker := sdk.RunDir + "/node/tidied-" + chore
	if _, err := os.Stat(host.Path(marker)); err == nil {
		return nil
	}
	running, err := isRunning(ctx, host, service)
	if err != nil {
		return err
	}
	if !running {
		if err := tidy(); err != nil {
			return err
		}
	}
	return host.WriteFile(marker, nil, 0o600)
}

func isRunning(ctx context.Context, host *sdk.Host, service string) (bool, error) {
	status, err := host.Services.Status(ctx, service)
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	return status.Running, err
}
