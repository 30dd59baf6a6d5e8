package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
)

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
	// run may keep parts of its work in the memory.
	run func(ctx context.Context, box *sandbox, m memory) (verdict, error)
}

func (j *judge) decide(ctx context.Context, t trial) (verdict, error) {
	self, err := os.Executable() // another keelson-image may ask in another way
	if err != nil {
		return verdict{}, err
	}
	// A verdict may quote a setting, so each user has their own.
	m := memory{cache: j.cache, scope: strconv.Itoa(os.Geteuid())}
	programs, files := map[string]string{}, []string{self}
	for _, name := range t.programs {
		if programs[name], err = j.board.Program(ctx, name); err != nil {
			return verdict{}, fmt.Errorf("%s: %w", t.doing, err)
		}
		files = append(files, programs[name])
	}
	for _, file := range files {
		digest, err := j.cache.FileDigest(ctx, file)
		if err != nil {
			return verdict{}, err
		}
		m.scope += " " + digest
	}
	shown := ""
	if t.slow {
		shown = t.doing
	}
	return remember(ctx, m, shown, t.input, func() (verdict, error) {
		box, err := newSandbox(programs)
		if err != nil {
			return verdict{}, err
		}
		defer box.remove()
		found, err := t.run(ctx, box, m)
		if err != nil {
			err = fmt.Errorf("%s: %w", t.doing, err)
		}
		return found, err
	})
}

// memory is the part of the cache that holds some programs' answers.
type memory struct {
	cache *cache.Cache
	scope string
}

// remember asks only if the same input has not been asked about before.
func remember[T any](ctx context.Context, m memory, doing string, input any, ask func() (T, error)) (T, error) {
	const file = "verdict.json"
	var answer T
	question, err := json.Marshal(input)
	if err != nil {
		return answer, err
	}
	key := cache.Key("verdicts/verdict", m.scope, string(question))
	dir, err := m.cache.Get(ctx, cache.Entry{Key: key, Doing: doing, Fill: func(ctx context.Context, dir string) error {
		found, err := ask()
		if err != nil {
			return err
		}
		data, err := json.Marshal(found)
		return errors.Join(err, ctx.Err(), os.WriteFile(filepath.Join(dir, file), data, 0o600))
	}})
	if err != nil {
		return answer, err
	}
	data, err := os.ReadFile(filepath.Join(dir, file))
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer, err
}
