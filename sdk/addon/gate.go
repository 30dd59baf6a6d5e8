package addon

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Gate refuses a release that may not follow the one that a workload in the
// cluster is of. Call it first in Render, where an error applies and prunes nothing.
func (r *Release) Gate(ctx context.Context, host *sdk.Host, workload sdk.Ref) error {
	installed, err := Installed(ctx, host, workload)
	if err != nil {
		return err
	}
	return r.MayFollow(installed)
}

// Installed returns the release that a workload in the cluster is of, by its
// annotation or else by its image's tag. It is zero if there is no telling.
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

// MayFollow refuses, permanently and with the way out, a downgrade from the
// installed version and an upgrade that skips a minor.
func (r *Release) MayFollow(installed Version) error {
	wanted := r.Version
	switch {
	case installed.IsZero():
		return nil
	case wanted.Compare(installed) < 0:
		return sdk.Permanent(fmt.Errorf("%s %s is installed and cannot be downgraded to %s, so it is left as it is; use an image that carries %s or later",
			r.Name, installed, wanted, installed))
	case r.SkipsMinors, wanted.Major == installed.Major && wanted.Minor <= installed.Minor+1, wanted.Major == installed.Major+1 && wanted.Minor == 0:
		return nil
	}
	return sdk.Permanent(fmt.Errorf("%s %s is installed and %s would skip a minor release, so it is left as it is; use an image that carries a %d.%d release first",
		r.Name, installed, wanted, installed.Major, installed.Minor+1))
}
