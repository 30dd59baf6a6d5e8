// Package preflight has the programs of a device judge a board on the
// workstation: the API server its objects, and each program its own settings.
package preflight

import (
	"context"
	"errors"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
)

// Board is what is judged.
type Board struct {
	Config *config.Config
	Addons []Addon
	// Root stands for the device's "/". Objects are looked up in its manifests.
	Root string
	// Program returns the file of a program, in the board's version and for this machine.
	Program func(ctx context.Context, name string) (string, error)
	// Steps are the older versions of Kubernetes that a device runs on its way to the board's, oldest first.
	Steps []Step
}

// Addon is a component.
type Addon struct {
	Provides []string
	Objects  []sdk.Object
	// Types has the declared type of each value that a site sets, by its name.
	Types map[string]string
	// Contributions may hold settings for the kubelet and for containerd.
	Contributions []sdk.Contribution `json:"-"`
	// Dir is the device's folder of the user's own manifests, if the objects come from one.
	Dir string `json:"-"`
	// Key is the config's key to blame for an object that is in no file of Dir.
	Key []string `json:"-"`
	// Draft objects are completed on the device, so a refusal of one is only a note.
	Draft bool `json:"-"`
}

// Check returns an error with a line for each refusal, and notes what could
// not be judged. Input that has been judged before starts no program.
func Check(ctx context.Context, c *cache.Cache, board Board) error {
	j := &judge{cache: c, board: board}
	var err error
	if j.tables, err = readTables(board.Config); err != nil {
		return err
	}
	j.tables.addContributions(board.Addons)
	ofPods, err := j.checkStaticPods(ctx)
	if err != nil {
		return err
	}
	problems, err := j.checkSettings(ctx, j.checks(), lateKubeletProblems(j.tables.kubeletSettings()))
	if err != nil {
		return err
	}
	problems = append(problems, ofPods...)
	found, err := j.checkObjects(ctx, problems)
	if err != nil {
		return err
	}
	if problems, err = j.checkSteps(ctx, append(problems, found.Problems...)); err != nil {
		return err
	}
	for _, note := range found.Notes {
		c.Note(note)
	}
	refusals := append(found.Refusals, j.checkBindings()...)
	return errors.Join(board.Config.Locate(nil, problems), j.report(refusals))
}

// judge is one run of [Check].
type judge struct {
	cache  *cache.Cache
	board  Board
	tables tables
}
