package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/serve"
)

// The plugin "files" has a component for each table under "keep", which keeps
// the file /kept/NAME. The test binary serves it under that name.
type filesConfig struct {
	Keep     map[string]keptFile `toml:"keep"`
	Password string              `toml:"password" secret:"true"`
	Licence  string              `toml:"licence" secret:"true"`
}

type keptFile struct {
	Content  string   `toml:"content"`
	Needs    []string `toml:"needs"`
	Precious bool     `toml:"precious"`
	Stops    bool     `toml:"stops"`
	Provides []string `toml:"provides"`
	Services []string `toml:"services"`
}

func serveFixture() {
	if filepath.Base(os.Args[0]) == "files" {
		serve.Plugin(sdk.Definition[filesConfig]{Name: "files", Components: describeFiles})
		os.Exit(0)
	}
}

func (d *device) installFixture() {
	self, err := os.Executable()
	d.must(err)
	script := fmt.Sprintf("#!/bin/bash\nexec -a files '%s'\n", self)
	d.must(durable.WriteFile(d.path(catalog.PluginDir+"/files"), []byte(script), 0o755))
}

func describeFiles(_ *sdk.Setup, config filesConfig) ([]sdk.Component, error) {
	var components []sdk.Component
	for name, file := range config.Keep {
		path := "/kept/" + name
		components = append(components, sdk.Component{
			Name: name, Needs: file.Needs, Provides: file.Provides, Services: file.Services,
			Apply: func(_ context.Context, host *sdk.Host) error {
				if _, err := os.Stat(host.Path(path + ".refused")); err == nil || file.Content == "refused" {
					return sdk.Permanent(errors.New("the device will not have it"))
				}
				return host.WriteFile(path, []byte(file.Content), 0o600)
			},
			Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
				if _, err := host.ReadFile(ctx, path+".hangs"); err == nil || file.Content == "hangs" {
					return sdk.Waiting("a program that never answers"), nil
				}
				return host.CheckFile(ctx, path, []byte(file.Content))
			},
			Stop: file.stop(path),
			Remove: func(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
				return file.remove(ctx, host, path, removal)
			},
			Commands: []sdk.Command{{
				Name: "restart-device",
				Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
					return host.Power.Reboot(ctx, strings.Join(call.Args, " "))
				},
			}},
		})
	}
	return components, nil
}

func (f keptFile) stop(path string) func(context.Context, *sdk.Host) error {
	if !f.Stops {
		return nil
	}
	return func(_ context.Context, host *sdk.Host) error { return durable.Remove(host.Path(path)) }
}

// remove waits while PATH.busy exists.
func (f keptFile) remove(ctx context.Context, host *sdk.Host, path string, removal sdk.Removal) (sdk.Status, error) {
	if f.Precious && !removal.DeleteData {
		return sdk.Status{}, errors.New("it holds data")
	}
	if removal.DryRun {
		return sdk.Ready(), nil
	}
	if _, err := host.ReadFile(ctx, path+".busy"); err == nil {
		return sdk.Waiting("its user to let go"), nil
	}
	return sdk.Ready(), durable.Remove(host.Path(path))
}

func (d *device) kept(name string) string {
	content, _ := os.ReadFile(d.path("/kept/" + name))
	return string(content)
}
