package access

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	secretMode = 0o600
	// header tells this plugin's files from others, once a factory reset has erased its state.
	header = "# Written by Keelson's access plugin, which undoes any edit.\n"
)

// enginesFile matches where the engines keep their credentials and static pods.
var enginesFile = regexp.MustCompile(`^/etc/kubernetes/(pki|manifests)/` +
	`|^/etc/kubernetes/(super-admin|admin|kubelet|controller-manager|scheduler)\.conf$` +
	`|^/etc/rancher/(k3s/(k3s|config)\.yaml|node/)|^/var/lib/(kubelet|rancher/k3s|keelson/(kubeadm|k3s))/`)

// secretFile is a component that keeps a credential at a path, or at none. It
// remembers the path under its name, so that no credential is left behind when
// the setting changes.
type secretFile struct {
	name, path string
	// content returns what the file should contain, once the status is ready.
	content func(ctx context.Context, host *sdk.Host) ([]byte, sdk.Status, error)
}

func (f secretFile) component(needs ...string) sdk.Component {
	return sdk.Component{
		Name: f.name, Needs: needs, Apply: f.apply, Check: f.check,
		Remove: addonkit.Cleanup(secretFile{name: f.name}.apply),
	}
}

func (f secretFile) apply(ctx context.Context, host *sdk.Host) error {
	if err := f.removeOldFile(ctx, host); err != nil || f.path == "" {
		return err
	}
	content, status, err := f.content(ctx, host)
	if !status.Ready {
		return err
	}
	return host.WriteFile(f.path, append([]byte(header), content...), secretMode)
}

// requireFree refuses a path that has someone else's file.
func (f secretFile) requireFree(host *sdk.Host) error {
	info, err := os.Stat(host.Path(f.path))
	switch {
	case err != nil:
		return nil //nolint:nilerr // the write reports a bad path
	case info.IsDir():
		return sdk.Permanent(fmt.Errorf("%s is a folder: name a file under [plugins.access]", f.path))
	case info.Mode().IsRegular():
		content, err := os.ReadFile(host.Path(f.path))
		if len(content) == 0 || bytes.HasPrefix(content, []byte(header)) {
			return err
		}
	}
	return sdk.Permanent(fmt.Errorf("%s exists, and this plugin did not write it: "+
		"delete it, or choose another path under [plugins.access]", f.path))
}

func (f secretFile) removeOldFile(ctx context.Context, host *sdk.Host) error {
	old, err := host.State.Get(ctx, f.name)
	if (err != nil && !errors.Is(err, sdk.ErrNotFound)) || string(old) == f.path {
		return sdk.IgnoreNotFound(err)
	}
	if f.path != "" {
		if err := f.requireFree(host); err != nil {
			return err
		}
	}
	if len(old) > 0 && !enginesFile.Match(old) {
		if err := durable.Remove(host.Path(string(old))); err != nil {
			return err
		}
	}
	if f.path == "" {
		return host.State.Delete(ctx, f.name)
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
	if status, err := host.CheckFile(ctx, f.path, append([]byte(header), content...)); !status.Ready {
		return status, err
	}
	info, err := os.Stat(host.Path(f.path))
	if err == nil && info.Mode().Perm() != secretMode {
		return sdk.Drifted("%s has mode %#o", f.path, info.Mode().Perm()), nil
	}
	return sdk.Ready(), err
}
