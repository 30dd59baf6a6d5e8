// Package preflight has the programs of a device judge a board on the
// workstation: the API server its objects, and each program its own settings.
package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/cache"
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
}

// Addon is a component.
type Addon struct {
	Provides []string
	Objects  []sdk.Object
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
	problems, err := j.checkSettings(ctx)
	if err != nil {
		return err
	}
	problems = append(problems, ofPods...)
	found, err := j.checkObjects(ctx, problems)
	if err != nil {
		return err
	}
	for _, note := range found.Notes {
		c.Note(note)
	}
	return errors.Join(board.Config.Locate(nil, append(problems, found.Problems...)), j.report(found.Refusals))
}

// judge is one run of [Check].
type judge struct {
	cache  *cache.Cache
	board  Board
	tables tables
}

// verdict is what the cache keeps. It names no line, so it outlasts a new comment.
type verdict struct {
	Problems sdk.Problems
	Refusals []refusal
	Notes    []string
	// Rendered is what kubeadm made.
	Rendered map[string]sdk.Object
}

// trial is one question to some programs.
type trial struct {
	doing string
	// slow trials show their progress.
	slow     bool
	programs []string
	// input is all else that the verdict depends on.
	input any
	run   func(ctx context.Context, s *sandbox) (verdict, error)
}

func (j *judge) decide(ctx context.Context, t trial) (v verdict, err error) {
	programs := map[string]string{}
	self, err := os.Executable()
	if err != nil {
		return v, err
	}
	files := []string{self} // another keelson-image may ask in another way
	for _, name := range t.programs {
		if programs[name], err = j.board.Program(ctx, name); err != nil {
			return v, fmt.Errorf("%s: %w", t.doing, err)
		}
		files = append(files, programs[name])
	}
	key, err := j.key(ctx, t.input, files)
	if err != nil {
		return v, err
	}
	const file = "verdict.json"
	entry := cache.Entry{Key: key, Fill: func(ctx context.Context, dir string) error {
		s, err := newSandbox(programs)
		if err != nil {
			return err
		}
		defer s.remove()
		found, err := t.run(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", t.doing, err)
		}
		data, err := json.Marshal(found)
		return errors.Join(err, ctx.Err(), os.WriteFile(filepath.Join(dir, file), data, 0o600))
	}}
	if t.slow {
		entry.Doing = t.doing
	}
	dir, err := j.cache.Get(ctx, entry)
	if err != nil {
		return v, err
	}
	data, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return v, err
	}
	return v, json.Unmarshal(data, &v)
}

func (j *judge) key(ctx context.Context, input any, files []string) (string, error) {
	data, err := json.Marshal(input)
	if err != nil {
		return "", err
	}
	// A verdict may quote a setting, so only its own user can read it.
	inputs := []string{string(data), strconv.Itoa(os.Geteuid())}
	for _, file := range files {
		digest, err := j.cache.FileDigest(ctx, file)
		if err != nil {
			return "", err
		}
		inputs = append(inputs, digest)
	}
	return cache.Key("verdicts/verdict", inputs...), nil
}
