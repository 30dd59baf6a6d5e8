package preflight

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
)

// Step is an older version of Kubernetes that gets the board's settings during an upgrade.
type Step struct {
	Version string
	// Program is like the one of [Board], in this version.
	Program func(ctx context.Context, name string) (string, error)
}

// checkSteps adds what only an older version refuses to the problems found so far.
func (j *judge) checkSteps(ctx context.Context, problems sdk.Problems) (sdk.Problems, error) {
	for i, step := range j.board.Steps {
		older := *j
		older.board.Program = step.Program
		// A device that is at the oldest keeps the static pods that it has.
		found, err := older.checkStep(ctx, i > 0, problems)
		if err != nil {
			return nil, fmt.Errorf("with Kubernetes %s, which the image upgrades through: %w", step.Version, err)
		}
		for _, problem := range found {
			if !slices.ContainsFunc(problems, func(p sdk.Problem) bool { return slices.Equal(p.Path, problem.Path) }) {
				problem.Message = fmt.Sprintf("in Kubernetes %s, %s; leave it for a later release, "+
					"or raise plugins.upgrade.oldest_kubernetes", step.Version, problem.Message)
				problems = append(problems, problem)
			}
		}
	}
	return problems, nil
}

// checkStep leaves out kube-proxy, which follows after the last step, and containerd, which is the image's own.
func (j *judge) checkStep(ctx context.Context, controlPlane bool, known sdk.Problems) (sdk.Problems, error) {
	programs, problems := []string{kubelet}, slices.Clone(known)
	if controlPlane {
		ofPods, err := j.checkStaticPods(ctx)
		if err != nil {
			return nil, err
		}
		programs, problems = append(programs, staticPodNames()...), append(problems, ofPods...)
	}
	checks := slices.DeleteFunc(j.checks(), func(c check) bool { return !slices.Contains(programs, c.program) })
	problems, err := j.checkSettings(ctx, checks, problems)
	if err != nil || !controlPlane || len(unblamed(inside(j.tables.flags(apiServer)), problems)) == 0 {
		return problems, err
	}
	// Some flags are judged only as the API server starts. The add-ons follow after the last step.
	j.board.Addons = nil
	found, err := j.checkObjects(ctx, problems)
	return append(problems, found.Problems...), err
}
