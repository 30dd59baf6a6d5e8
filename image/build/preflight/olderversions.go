package preflight

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/sdk"
)

// OlderVersion is an older version of Kubernetes that gets the board's settings during an upgrade.
type OlderVersion struct {
	Version string
	// Program is like the one of [Board], in this version.
	Program func(ctx context.Context, name string) (string, error)
}

// checkOlderVersions adds what only an older version refuses to the problems found so far.
func (ch *checker) checkOlderVersions(ctx context.Context, problems sdk.Problems) (sdk.Problems, error) {
	for i, version := range ch.board.Older {
		older := *ch
		older.board.Program = version.Program
		// A device that is at the oldest keeps the static pods that it has.
		found, err := older.checkOlderVersion(ctx, i > 0, problems)
		if err != nil {
			return nil, fmt.Errorf("with Kubernetes %s, which the image upgrades through: %w", version.Version, err)
		}
		for _, problem := range found {
			if !slices.ContainsFunc(problems, func(p sdk.Problem) bool { return slices.Equal(p.Path, problem.Path) }) {
				problem.Message = fmt.Sprintf("in Kubernetes %s, %s; leave it for a later release, "+
					"or raise plugins.upgrade.oldest_kubernetes", version.Version, problem.Message)
				problems = append(problems, problem)
			}
		}
	}
	return problems, nil
}

// checkOlderVersion leaves out kube-proxy, which follows after the last older version,
// and containerd, which is the image's own.
func (ch *checker) checkOlderVersion(ctx context.Context, controlPlane bool, known sdk.Problems) (sdk.Problems, error) {
	names, problems := []string{kubelet}, slices.Clone(known)
	if controlPlane {
		ofPods, err := ch.checkStaticPods(ctx)
		if err != nil {
			return nil, err
		}
		names, problems = append(names, programs.StaticPods()...), append(problems, ofPods...)
	}
	checks := slices.DeleteFunc(ch.checks(), func(c check) bool { return !slices.Contains(names, c.program) })
	problems, err := ch.checkSettings(ctx, checks, problems)
	if err != nil || !controlPlane || len(notRefused(inside(ch.tables.flags(apiServer)), problems)) == 0 {
		return problems, err
	}
	// Some flags are checked only as the API server starts. The add-ons follow after the last older version.
	ch.board.Addons = nil
	found, err := ch.checkObjects(ctx, problems)
	return append(problems, found.Problems...), err
}
