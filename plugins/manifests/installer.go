package manifests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/volume"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	stickDir = sdk.RunDir + "/app-stick"
	// lookFile has the installer's last look in this boot.
	lookFile = sdk.RunDir + "/app-installer.json"
)

// look is what the installer last saw, and what came of it.
type look struct {
	// Attached is the label and the block devices.
	Attached string   `json:"attached"`
	Refusals []string `json:"refusals,omitempty"`
}

// installerComponent installs with nobody at a terminal: it resumes an install that was cut short, and reads USB sticks.
func (a *apps) installerComponent() sdk.Component {
	c := sdk.Component{
		Name: installerName, Needs: []string{versionsName}, BestEffort: true, Stall: transferStall, Ceiling: transferCeiling,
		Apply: a.installUnattended, Check: a.checkInstaller,
	}
	if a.config.StickLabel != "" {
		c.Requires.Programs = []string{"blkid"}
	}
	switch {
	case a.keysErr != nil:
		c.Invalid = a.keysErr.Error()
	case len(a.keys) == 0:
		c.Invalid = "plugins.manifests.stick_label is set, but the OS image trusts no app key; add one to build.app_keys"
	}
	return c
}

func (a *apps) finder(host *sdk.Host) volume.Finder {
	return volume.Finder{Root: host.Root, Label: a.config.StickLabel}
}

func (a *apps) attached(host *sdk.Host) string {
	if a.config.StickLabel == "" {
		return ""
	}
	return a.config.StickLabel + "\n" + a.finder(host).Attached()
}

// abandoned returns the unfinished install, if it can be resumed and nothing is working on it.
func (a *apps) abandoned(host *sdk.Host) *unfinished {
	found := readUnfinished(host)
	if found == nil || found.Source == "" || strings.HasPrefix(found.Source, stickDir+"/") {
		return nil
	}
	unlock, err := a.store.TryLock()
	if err != nil {
		return nil
	}
	defer unlock()
	return readUnfinished(host) // it may have just ended
}

func (a *apps) checkInstaller(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	last, err := store.ReadJSON[look](ctx, host, lookFile)
	if err = errors.Join(err, host.Watch.Paths(ctx, unfinishedFile)); err == nil && a.config.StickLabel != "" {
		err = host.Watch.Devices(ctx, "block")
	}
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	if err := errors.Join(err, trialErr); err != nil || onTrial {
		return sdk.Ready(), err
	}
	if found := a.abandoned(host); found != nil {
		return sdk.Drifted("the install of %s %s was cut short", found.App, found.Version), nil
	}
	if now := a.attached(host); now != last.Attached {
		return sdk.Drifted("a block device has come or gone (%.8s)", sdk.Fingerprint([]byte(now))), nil
	}
	return sdk.Status{Ready: true, Warnings: last.Refusals}, nil
}

func (a *apps) installUnattended(ctx context.Context, host *sdk.Host) error {
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
		return err
	}
	var resumeErr error
	last, _ := store.ReadJSON[look](ctx, host, lookFile) // or it looks again
	if now := a.attached(host); now != last.Attached {
		refusals, err := a.readStick(ctx, host)
		if err != nil {
			return err
		}
		last = look{Attached: now, Refusals: refusals}
	}
	if found := a.abandoned(host); found != nil {
		if resumeErr = a.installQuietly(ctx, host, found.request); errors.Is(resumeErr, sdk.ErrPermanent) {
			last.Refusals = append(last.Refusals, fmt.Sprintf("cannot finish the install of %s %s: %v",
				found.App, found.Version, resumeErr))
			resumeErr = a.stopResuming(host, found)
		}
	}
	if last.Attached == "" && len(last.Refusals) == 0 {
		return errors.Join(resumeErr, os.RemoveAll(host.Path(lookFile)))
	}
	return errors.Join(resumeErr, store.WriteJSON(host, lookFile, last))
}

// stopResuming keeps what has arrived, for a later install of the same bundle from elsewhere.
func (a *apps) stopResuming(host *sdk.Host, tried *unfinished) error {
	unlock, err := a.store.TryLock()
	if err != nil {
		return nil //nolint:nilerr // another install has taken its place
	}
	defer unlock()
	if found := readUnfinished(host); found != nil && *found == *tried {
		found.Source = ""
		return store.WriteJSON(host, unfinishedFile, found)
	}
	return nil
}

func (a *apps) installQuietly(ctx context.Context, host *sdk.Host, r request) error {
	say := func(waitingFor, token string) { _ = host.Progress.Report(ctx, waitingFor, token) } // it is only for show
	i := &installation{apps: a, request: r, host: host, say: say}
	switch err := i.run(ctx); {
	case errors.Is(err, errNotNew):
		host.Log.Info("passing over a bundle", "because", err)
	case err != nil:
		return err
	default:
		host.Log.Info("installed a bundle", "app", i.name, "version", i.version.Number)
	}
	return nil
}

// readStick installs the new bundles in the stick's top folder. An error is one that is worth a retry.
func (a *apps) readStick(ctx context.Context, host *sdk.Host) (refusals []string, _ error) {
	if a.config.StickLabel == "" {
		return nil, nil
	}
	stick, err := a.finder(host).Find(ctx)
	if errors.Is(err, volume.ErrAbsent) {
		return nil, nil
	}
	if err == nil {
		var unmount func()
		if unmount, err = stick.Mount(host.Path(stickDir)); err == nil {
			defer unmount()
		}
	}
	if err != nil {
		return []string{"cannot read the USB stick: " + err.Error()}, ctx.Err()
	}
	names := bundlesIn(ctx, host.Path(stickDir))
	if len(names) == 0 {
		return []string{stick.Device + " has no bundle in its top folder; copy one there"}, nil
	}
	for _, name := range names {
		err := a.installQuietly(ctx, host, request{Source: path.Join(stickDir, name), IfNew: true})
		if errors.Is(err, sdk.ErrPermanent) {
			refusals = append(refusals, fmt.Sprintf("cannot install %s on %s: %v", name, stick.Device, err))
		} else if err != nil {
			return nil, fmt.Errorf("install %s on %s: %w", name, stick.Device, err)
		}
	}
	return refusals, nil
}

// bundlesIn lists the oldest version first, since each may be the next one's base. It goes by content, so a bundle may
// have any name. A file that is named like one is listed even if it is none, so that its refusal is reported.
func bundlesIn(ctx context.Context, dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // or it has none
	versions := map[string]upgrade.Release{}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.Type().IsRegular() || textfile.Leftover(name) {
			continue
		}
		head, err := (&bundleFile{from: download.LocalFile(path.Join(dir, name))}).readHead(ctx)
		if !errors.Is(err, appbundle.ErrNotBundle) || strings.EqualFold(path.Ext(name), ".app") {
			names, versions[name] = append(names, name), upgrade.Release{Version: head.Manifest.Version}
		}
	}
	slices.SortStableFunc(names, func(a, b string) int {
		order, _ := versions[a].Compare(versions[b])
		return order
	})
	return names
}
