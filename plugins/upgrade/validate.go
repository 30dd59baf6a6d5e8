package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// apiTimeout bounds a call to an API server that may be down.
const apiTimeout = 10 * time.Second

// validate reads a release's signed manifest, and makes every check that needs no more than that.
func (j *job) validate(ctx context.Context, from download.Source) (artifact.Head, error) {
	head, size, err := readHead(ctx, from)
	if err != nil {
		return head, err
	}
	head.Signature = cmp.Or(j.state.Request.Signature, head.Signature)
	keys, err := artifact.ReadKeys(j.host.Path(upgrade.KeysDir))
	if err == nil {
		err = head.Verify(keys)
	}
	if err != nil {
		return head, sdk.Permanent(err)
	}
	if size >= 0 && size != head.FileSize() {
		return head, download.WrongSize(size, head.FileSize())
	}
	next := head.Manifest
	err = cmp.Or(j.checkIdentity(next), j.checkDowngrade(next), j.checkFit(next), j.checkSkew(ctx, next))
	return head, sdk.Permanent(err)
}

func (j *job) checkIdentity(next artifact.Manifest) error {
	switch own := j.boot.release; {
	case next.Version != j.state.Request.Version:
		return fmt.Errorf("the file contains release %s, not %s", next.Version, j.state.Request.Version)
	case next.Board != own.Board:
		return fmt.Errorf("the release is for the board %q, and this is %q", next.Board, own.Board)
	case next.Arch != own.Arch:
		return fmt.Errorf("the release is for %s, and this node is %s", next.Arch, own.Arch)
	}
	return nil
}

// checkDowngrade keeps an old release, with its known vulnerabilities, from being installed again.
func (j *job) checkDowngrade(next artifact.Manifest) error {
	if j.state.Request.AllowDowngrade {
		return nil
	}
	return next.CheckOrder(j.boot.release)
}

func (j *job) checkFit(next artifact.Manifest) error {
	slot, size, err := j.config.openOtherSlot(j.host, j.boot.slot)
	if err != nil {
		return err
	}
	defer func() { _ = slot.Close() }()
	if next.Root.Size > size {
		return fmt.Errorf("the release's root has %d bytes, and does not fit in slot %s, which has %d",
			next.Root.Size, j.boot.slot.other(), size)
	}
	return nil
}

// checkSkew goes by the API server or, without one, by the running image. It
// lets a worker prepare for the version that its control plane will have next.
func (j *job) checkSkew(ctx context.Context, release artifact.Manifest) error {
	if release.Kubernetes == "" {
		return nil
	}
	carried, err := parseVersions(release.Kubernetes, release.KubernetesSteps)
	if err != nil {
		return err
	}
	api, known := j.apiVersion(ctx)
	if !known {
		if api, err = addon.ParseVersion(j.boot.release.Kubernetes); err != nil {
			return nil //nolint:nilerr // there is nothing to compare it with
		}
	}
	next := skew.Nearest(carried, api)
	if len(carried) > 1 && next.Minor > api.Minor && j.role != sdk.Worker {
		return fmt.Errorf("the cluster's data is from Kubernetes %s, and the release upgrades from %d.%d or later: "+
			"use one with an older plugins.upgrade.oldest_kubernetes first", api, next.Major, next.Minor)
	}
	if err = controlplane.CheckMove(api, next); err != nil && j.role == sdk.Worker {
		if !known {
			return nil // it is asked again before the drain
		}
		return controlplane.CheckKubelet(next, api)
	}
	return err
}

// checkSkewNow repeats the check just before the drain.
func (j *job) checkSkewNow(ctx context.Context) error {
	carried, err := parseVersions(j.state.Kubernetes, j.state.Steps)
	if api, known := j.apiVersion(ctx); known && err == nil {
		return controlplane.CheckRelease(j.role, api, skew.Nearest(carried, api))
	}
	return nil // a drain without the API is refused
}

// parseVersions returns those that a release can run, oldest first.
func parseVersions(kubernetes string, steps []string) ([]addon.Version, error) {
	if len(steps) == 0 {
		steps = []string{kubernetes}
	}
	var versions []addon.Version
	for _, step := range steps {
		version, err := addon.ParseVersion(step)
		if err != nil {
			return nil, fmt.Errorf("the release's Kubernetes: %w", err)
		}
		versions = append(versions, version)
	}
	return versions, nil
}

func (j *job) apiVersion(ctx context.Context) (version addon.Version, known bool) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	version, err := skew.APIVersion(ctx, j.host.Kube)
	return version, err == nil
}
