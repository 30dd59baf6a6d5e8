//go:build e2e

// Command obstacle is a plugin that gets in an upgrade's way, as the files in
// /var/obstacle tell it to, so that a scenario can stop one in any phase.
package main

import (
	"context"
	"errors"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/serve"
)

const dir = "/var/obstacle/"

type config struct {
	// Stuck keeps the component from ever getting ready.
	Stuck bool
	// Unordered lets the engine start without it.
	Unordered bool
}

func main() {
	serve.Plugin(sdk.Definition[config]{Name: "obstacle", Components: func(_ *sdk.Setup,
		config config) ([]sdk.Component, error) {
		var before []string
		if !config.Unordered {
			before = []string{sdk.EngineFiles}
		}
		return []sdk.Component{{
			Name: "obstacle", Before: before, Guard: guard,
			Check: func(context.Context, *sdk.Host) (sdk.Status, error) {
				if config.Stuck {
					return sdk.Drifted("the sensor does not answer"), nil
				}
				return sdk.Ready(), nil
			},
			Stop: func(ctx context.Context, _ *sdk.Host) error { return hangIf(ctx, "hang-stop") },
		}}, nil
	}})
}

// guard is asked once before a drain, and again in it.
func guard(ctx context.Context, _ *sdk.Host, disruption sdk.Disruption) error {
	if _, err := os.Stat(dir + "refuse"); err == nil && !disruption.AllowStop {
		return errors.New("a batch is running")
	}
	if os.Rename(dir+"hang-drain", dir+"hang-guard") == nil {
		return nil
	}
	return hangIf(ctx, "hang-guard")
}

func hangIf(ctx context.Context, file string) error {
	if os.Remove(dir+file) != nil {
		return nil //nolint:nilerr // it has not been told to
	}
	if err := errors.Join(durable.Sync(dir), os.WriteFile("/run/obstacle-hangs", nil, 0o600)); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
