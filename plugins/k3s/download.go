package k3s

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

// failure is the one attempt that a version has had, so that a metered link is not drained.
type failure struct {
	Asked downloadConfig `json:"asked"`
	Cause string         `json:"cause"`
}

func (d *driver) downloadComponent() sdk.Component {
	component := follow("k3s-download", d.planDownload, sdk.Identity)
	component.BestEffort = true
	return component
}

func (d *driver) downloadFailure(ctx context.Context, host *sdk.Host) string {
	// One that is damaged counts as none.
	if last, _ := store.ReadJSON[failure](ctx, host, failureFile); last.Asked == d.config.Download {
		return last.Cause
	}
	return ""
}

func (d *driver) planDownload(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	asked := keptProgram(d.config.Download.Version)
	carried, _ := d.versionOf(ctx, host, k3srelease.Program) // the image need have none
	if err := host.Watch.Paths(ctx, releasesDir); err != nil || carried == asked.version || exists(host, asked.path) {
		return plan.Done(), err
	}
	if cause := d.downloadFailure(ctx, host); cause != "" {
		return plan.Refuse(`the one attempt at k3s %s failed: %s; correct [plugins.k3s.download], `+
			`or run "keelson k3s retry-download"`, asked.version, cause), nil
	}
	return plan.Fix(func() error {
		err := d.fetch(ctx, host, asked)
		// A server that was never reached, like a power cut, does not use the attempt up.
		if err == nil || ctx.Err() != nil || errors.Is(err, download.ErrUnreachable) {
			return err
		}
		return store.WriteJSON(host, failureFile, failure{d.config.Download, err.Error()})
	}, "k3s %s is not on the device", asked.version), nil
}

func (d *driver) fetch(ctx context.Context, host *sdk.Host, asked program) error {
	staged := path.Join(releasesDir, ".download")
	if err := durable.MkdirAll(host.Path(releasesDir), 0o755); err != nil {
		return err
	}
	release := k3srelease.Release{
		URL: strings.TrimSuffix(d.config.Download.URL, "/"), Version: asked.version, Arch: runtime.GOARCH,
	}
	progress := &meter{report: func(mebibytes int) {
		_ = host.Progress.Report(ctx, "k3s "+asked.version+" to arrive", fmt.Sprint(mebibytes, " MiB")) // it only informs
	}}
	if err := release.Download(ctx, release.Program(), d.config.Download.SHA256, host.Path(staged), progress); err != nil {
		return err
	}
	version, err := d.versionOf(ctx, host, staged)
	if err == nil && version != asked.version {
		err = fmt.Errorf("what arrived is k3s %s", version)
	}
	if err != nil {
		return errors.Join(err, durable.Remove(host.Path(staged)))
	}
	return durable.Rename(host.Path(staged), host.Path(asked.path))
}

// meter reports each further mebibyte.
type meter struct {
	bytes  int
	report func(mebibytes int)
}

func (m *meter) Write(data []byte) (int, error) {
	before := m.bytes >> 20
	if m.bytes += len(data); m.bytes>>20 > before {
		m.report(m.bytes >> 20)
	}
	return len(data), nil
}
