package access

import (
	"context"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/durable"
)

const secretMode = 0o600

// secretFile is a component that keeps a credential at a path, or at none. It
// remembers the path under its name, so that no credential is left behind when
// the setting changes.
type secretFile struct {
	name, path string
	// content returns what the file should hold, once the status is ready.
	content func(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error)
}

func (f secretFile) component(needs ...string) sdk.Component {
	return sdk.Component{
		Name: f.name, Needs: needs, Apply: f.apply, Check: f.check,
		Remove: func(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
			if removal.DryRun {
				return sdk.Ready(), nil
			}
			return sdk.Ready(), secretFile{name: f.name}.apply(ctx, host)
		},
	}
}

func (f secretFile) apply(ctx context.Context, host *sdk.Host) error {
	if err := f.sparesEngine(ctx, host); err != nil {
		return err
	}
	if err := f.leaveOldPath(ctx, host); err != nil || f.path == "" {
		return err
	}
	content, status, err := f.content(ctx, host)
	if !status.Ready {
		return err
	}
	return host.WriteFile(f.path, content, secretMode)
}

// sparesEngine refuses the one path that must never be overwritten or cleared away.
func (f secretFile) sparesEngine(ctx context.Context, host *sdk.Host) error {
	if f.path == "" {
		return nil
	}
	own, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err == nil && own == f.path {
		return sdk.Permanent(fmt.Errorf("%s is the engine's own kubeconfig: choose another path under [plugins.access]", own))
	}
	return err
}

func (f secretFile) leaveOldPath(ctx context.Context, host *sdk.Host) error {
	old, err := host.State.Get(ctx, f.name)
	if (err != nil && !errors.Is(err, sdk.ErrNotFound)) || string(old) == f.path {
		return sdk.IgnoreNotFound(err)
	}
	if len(old) > 0 {
		if err := durable.Remove(host.Path(string(old))); err != nil {
			return err
		}
	}
	if f.path == "" {
		return host.State.Delete(ctx, f.name)
	}
	if info, err := os.Stat(host.Path(f.path)); err == nil && info.IsDir() {
		return sdk.Permanent(fmt.Errorf("%s is a folder: name a file under [plugins.access]", f.path))
	}
	return host.State.Put(ctx, f.name, []byte(f.path))
}

func (f secretFile) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if f.path == "" {
		return sdk.Ready(), nil
	}
	content, status, err := f.content(ctx, host)
	if !status.Ready {
		return status, err
	}
	if status, err := host.CheckFile(ctx, f.path, content); !status.Ready {
		return status, err
	}
	info, err := os.Stat(host.Path(f.path))
	if err == nil && info.Mode().Perm() != secretMode {
		return sdk.Drifted("%s has mode %#o", f.path, info.Mode().Perm()), nil
	}
	return sdk.Ready(), err
}

func copyComponent(path string) sdk.Component {
	return secretFile{name: "access-kubeconfig", path: path, content: func(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error) {
		content, err := adminKubeconfig(ctx, host)
		return content, sdk.Status{Ready: err == nil}, err
	}}.component(sdk.EngineFiles)
}

func adminKubeconfig(ctx context.Context, host *sdk.Host) ([]byte, error) {
	source, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return nil, err
	}
	return host.ReadFile(ctx, source)
}
