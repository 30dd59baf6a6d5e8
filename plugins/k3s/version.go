package k3s

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/k3srelease"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// choice is the binary to run. Its path is empty if there is none.
type choice struct {
	program
	// caveat is what the configured binary waits for, and refusal why it will never do.
	caveat  string
	refusal error
}

// choose takes the configured binary unless the data cannot follow it, or a slot
// that is on trial could not go back. Then the one that ran before goes on.
func (d *driver) choose(ctx context.Context, host *sdk.Host, r joinState) (choice, error) {
	if err := host.Watch.Paths(ctx, releasesDir, failureFile); err != nil {
		return choice{}, err
	}
	var image, before program
	version, imageErr := d.versionOf(ctx, host, k3srelease.Program)
	if imageErr == nil {
		image = program{k3srelease.Program, version}
	}
	if kept := keptProgram(r.Settings.Version); image.version == kept.version {
		before = image
	} else if kept.version != "" && exists(host, kept.path) {
		before = kept
	}
	c := choice{program: image}
	if asked := keptProgram(d.config.Download.Version); asked.version != "" && asked.version != image.version {
		switch c.caveat = "the download of k3s " + asked.version; {
		case exists(host, asked.path):
			c = choice{program: asked}
		case before.path != "" || d.downloadFailure(ctx, host) == "":
			return choice{program: before, caveat: c.caveat}, nil
		}
	}
	if c.path == "" {
		return choice{
			program: before, refusal: fmt.Errorf("there is no k3s to run: "+
				"build the image with cluster.engine = \"k3s\", or set download.version: %w", imageErr),
		}, nil
	}
	return limitUpgrade(ctx, host, r, c, before)
}

func limitUpgrade(ctx context.Context, host *sdk.Host, r joinState, wanted choice, before program) (choice, error) {
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil || r.Settings.Version == "" || r.Settings.Version == wanted.version {
		return wanted, err
	}
	from, fromErr := addon.ParseVersion(r.Settings.Version)
	to, toErr := addon.ParseVersion(wanted.version)
	if err := errors.Join(fromErr, toErr); err != nil {
		return choice{}, err
	}
	cause := controlplane.CheckMove(from, to)
	switch {
	case r.isServer() && cause != nil && to.Compare(from) < 0 && before.path != "":
		caveat := fmt.Sprintf("an image that is not behind the cluster's data, as its k3s %s is", wanted.version)
		return choice{program: before, caveat: caveat}, nil
	case r.isServer() && cause != nil:
		return choice{program: before, refusal: cause}, nil
	case onTrial && before.path != "":
		return choice{program: before, caveat: "the slot to be committed, to go to k3s " + wanted.version}, nil
	case onTrial && r.isServer() && to.Minor != from.Minor:
		return choice{
			refusal: fmt.Errorf("k3s %s would change the data permanently while the slot is on trial, "+
				"and no copy of %s was kept", wanted.version, r.Settings.Version),
		}, nil
	}
	return wanted, nil
}

// versionComponent is ready once the chosen binary is the one that runs.
func (d *driver) versionComponent() sdk.Component {
	return follow(wellknown.KubernetesVersion, planWith(d.planVersion), sdk.KubernetesAPI)
}

func (d *driver) planVersion(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	c, err := d.choose(ctx, host, r)
	switch {
	case err != nil:
		return plan.Step{}, err
	case c.refusal != nil:
		return plan.Refuse("%v", c.refusal), nil
	case c.version != r.Settings.Version:
		return plan.Report(sdk.Waiting("k3s %s to start", c.version)), nil
	}
	status, err := d.checkVersion(ctx, host, c.version)
	if c.caveat != "" {
		status = status.WithWarning("k3s %s runs while the node waits for %s", c.version, c.caveat)
	}
	return plan.Report(status), err
}

func (d *driver) checkVersion(ctx context.Context, host *sdk.Host, version string) (sdk.Status, error) {
	own, err := addon.ParseVersion(version)
	if err == nil && d.isWorker() {
		return skew.WorkerVersion(own).Check(ctx, host)
	}
	if err == nil && d.board.Node.Role == sdk.ControlPlane {
		if api, apiErr := skew.APIVersion(ctx, host.Kube); api != own {
			return sdk.Waiting("the API server to run %s", own).WithRecheck(plan.AskPeersEvery), apiErr
		}
	}
	return sdk.Ready().WithOutput(sdk.OutputVersion, own.String()), err
}
