package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// apiLimit bounds a question to an API that may be away.
const apiLimit = 10 * time.Second

// admit reads a release's head, and refuses all that can be refused from that.
func (j *job) admit(ctx context.Context, from source) (artifact.Head, error) {
	head, size, err := readHead(ctx, from)
	if err != nil {
		return head, err
	}
	head.Signature = cmp.Or(j.record.Order.Signature, head.Signature)
	keys, err := artifact.ReadKeys(j.host.Path(upgrade.KeysDir))
	if err == nil {
		err = head.Verify(keys)
	}
	if err != nil {
		return head, sdk.Permanent(err)
	}
	if size >= 0 && size != head.FileSize() {
		return head, wrongSize(size, head)
	}
	next := head.Manifest
	err = cmp.Or(j.checkIdentity(next), j.checkOrder(next), j.checkFit(next), j.checkSkew(ctx, next))
	return head, sdk.Permanent(err)
}

func wrongSize(size int64, head artifact.Head) error {
	fault := "is truncated"
	if size > head.FileSize() {
		fault = "is too long"
	}
	return sdk.Permanent(fmt.Errorf("the file %s: it has %d bytes, and should have %d; copy it again", fault, size, head.FileSize()))
}

func (j *job) checkIdentity(next artifact.Manifest) error {
	switch own := j.boot.release; {
	case next.Version != j.record.Order.Version:
		return fmt.Errorf("the file holds release %s, not %s", next.Version, j.record.Order.Version)
	case next.Board != own.Board:
		return fmt.Errorf("the release is for the board %q, and this is %q", next.Board, own.Board)
	case next.Arch != own.Arch:
		return fmt.Errorf("the release is for %s, and this node is %s", next.Arch, own.Arch)
	}
	return nil
}

// checkOrder keeps an old release, with the holes that it had, from being served again.
func (j *job) checkOrder(next artifact.Manifest) error {
	if j.record.Order.AllowDowngrade {
		return nil
	}
	return next.CheckOrder(j.boot.release)
}

func (j *job) checkFit(next artifact.Manifest) error {
	slot, err := j.config.openSpare(j.host, j.boot.slot)
	if err != nil {
		return err
	}
	defer func() { _ = slot.file.Close() }()
	if next.Root.Size > slot.size {
		return fmt.Errorf("the release's root has %d bytes, and does not fit in slot %s, which has %d", next.Root.Size, j.boot.slot.other(), slot.size)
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
	next := engine.Nearest(carried, api)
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

// checkSkewNow is the last word, before the drain.
func (j *job) checkSkewNow(ctx context.Context) error {
	carried, err := parseVersions(j.record.Kubernetes, j.record.Steps)
	if api, known := j.apiVersion(ctx); known && err == nil {
		return controlplane.CheckRelease(j.role, api, engine.Nearest(carried, api))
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
	ctx, cancel := context.WithTimeout(ctx, apiLimit)
	defer cancel()
	version, err := engine.APIVersion(ctx, j.host.Kube)
	return version, err == nil
}

// checkSums reads the whole file, before the slot is touched.
func (j *job) checkSums(head artifact.Head, file io.ReaderAt, progress io.Writer) error {
	stored, err := artifact.Measure(io.TeeReader(head.Stored(file), progress))
	if err == nil && stored != head.Manifest.Stored {
		return sdk.Permanent(fmt.Errorf("the file is damaged: its root has the sha256 %s, and the signed manifest says %s", stored.SHA256, head.Manifest.Stored.SHA256))
	}
	if want := j.record.Order.SHA256; err == nil && want != "" {
		var whole artifact.Blob
		if whole, err = artifact.Measure(io.TeeReader(io.NewSectionReader(file, 0, head.FileSize()), progress)); err == nil && whole.SHA256 != want {
			return sdk.Permanent(fmt.Errorf("the file has the sha256 %s, and the request says %s", whole.SHA256, want))
		}
	}
	return err
}
