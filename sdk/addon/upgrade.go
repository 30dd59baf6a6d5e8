package addon

import (
	"cmp"
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Gate refuses a downgrade, and an upgrade that skips a minor release, from the version that the workload in
// the cluster has. Call it first in Render, where an error means that nothing is applied or pruned.
func (r *Release) Gate(ctx context.Context, host *sdk.Host, workload sdk.Ref) error {
	installed, err := Installed(ctx, host, workload)
	if err != nil {
		return err
	}
	return r.mayFollow(installed)
}

// Installed returns the release of a workload in the cluster, from its [VersionAnnotation] or else its image's
// tag. It is zero if the workload is absent or its version is unknown.
func Installed(ctx context.Context, host *sdk.Host, workload sdk.Ref) (Version, error) {
	object, err := Lookup(ctx, host, workload)
	if err != nil {
		return Version{}, fmt.Errorf("find the installed version: %w", err)
	}
	candidates := []string{object.String("metadata", "annotations", VersionAnnotation)}
	for _, container := range manifest.PodSpec(object).Objects("containers") {
		_, tag := SplitImage(container.String("image"))
		candidates = append(candidates, tag)
	}
	for _, candidate := range candidates {
		if version, err := ParseVersion(candidate); err == nil {
			return version, nil
		}
	}
	return Version{}, nil
}

// mayFollow refuses, permanently and with the way out, a downgrade from the
// installed version and an upgrade that skips a minor.
func (r *Release) mayFollow(installed Version) error {
	wanted := r.Version
	switch {
	case installed.IsZero():
		return nil
	case wanted.Compare(installed) < 0:
		return sdk.Permanent(fmt.Errorf("%s %s is installed and cannot be downgraded to %s, so it is left as it is; "+
			"use an image that carries %s or later", r.Name, installed, wanted, installed))
	case r.SkipsMinors,
		wanted.Major == installed.Major && wanted.Minor <= installed.Minor+1,
		wanted.Major == installed.Major+1 && wanted.Minor == 0:
		return nil
	}
	return sdk.Permanent(fmt.Errorf("%s %s is installed and %s would skip a minor release, so it is left as it is; "+
		"use an image that carries a %d.%d release first", r.Name, installed, wanted, installed.Major, installed.Minor+1))
}

// GateOperator is [Release.Gate] for an operator. It also checks against the version in a field of the
// operator's resource, which lags after an unfinished upgrade, and returns that version.
func (r *Release) GateOperator(
	ctx context.Context, host *sdk.Host, operator, resource sdk.Ref, field ...string,
) (observed Version, _ error) {
	live, err := Lookup(ctx, host, resource)
	if err != nil {
		return Version{}, fmt.Errorf("find the installed version: %w", err)
	}
	observed, _ = ParseVersion(live.String(field...)) // there is none before the first install ends
	return observed, cmp.Or(r.Gate(ctx, host, operator), r.mayFollow(observed))
}
