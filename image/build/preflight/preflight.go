// Package preflight validates a board on the workstation, with the programs that its devices will run:
// the API server checks the objects, and each program checks its own settings.
package preflight

import (
	"context"
	"errors"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
)

// Board is what is checked.
type Board struct {
	Config *config.Config
	Addons []Addon
	// Root stands for the device's "/". Objects are looked up in its manifests.
	Root string
	// Program returns the file of a program, in the board's version and for this machine.
	Program func(ctx context.Context, name string) (string, error)
	// Older are the older versions of Kubernetes that a device runs on its way to the board's, oldest first.
	Older []OlderVersion
}

// Addon is a component.
type Addon struct {
	Provides []string
	Objects  []sdk.Object
	// Types has the declared type of each value that a site sets, by its name.
	Types map[string]string
	// Contributions may contain settings for the kubelet and for containerd.
	Contributions []sdk.Contribution `json:"-"`
	// Dir is the device's folder of the user's own manifests, if the objects come from one.
	Dir string `json:"-"`
	// Key is the config's key to blame for an object that is in no file of Dir.
	Key []string `json:"-"`
	// Draft objects are completed on the device, so a refusal of one is only a note.
	Draft bool `json:"-"`
}

// Check returns an error with a line for each refusal, and notes what could
// not be checked. Input that has been checked before starts no program.
func Check(ctx context.Context, c *cache.Cache, board Board) error {
	ch := &checker{cache: c, board: board}
	var err error
	if ch.tables, err = readTables(board.Config); err != nil {
		return err
	}
	ch.tables.addContributions(board.Addons)
	ofPods, err := ch.checkStaticPods(ctx)
	if err != nil {
		return err
	}
	problems, err := ch.checkSettings(ctx, ch.checks(), lateKubeletProblems(ch.tables.kubeletSettings()))
	if err != nil {
		return err
	}
	problems = append(problems, ofPods...)
	found, err := ch.checkObjects(ctx, problems)
	if err != nil {
		return err
	}
	if problems, err = ch.checkOlderVersions(ctx, append(problems, found.Problems...)); err != nil {
		return err
	}
	for _, note := range found.Notes {
		c.Note(note)
	}
	refusals := append(found.Refusals, ch.checkBindings()...)
	return errors.Join(board.Config.Locate(nil, problems), ch.report(refusals))
}

// checker is one run of [Check].
type checker struct {
	cache  *cache.Cache
	board  Board
	tables tables
}
