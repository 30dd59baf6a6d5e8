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

// result is what the cache keeps. It names no line, so it outlasts a new comment.
type result struct {
	Problems sdk.Problems
	Refusals []refusal
	Notes    []string
	// Rendered is what kubeadm made.
	Rendered map[string]sdk.Object
}

// query is one question to some programs.
type query struct {
	doing string
	// slow queries show their progress.
	slow     bool
	programs []string
	// input is all else that the result depends on.
	input any
	// run may keep parts of its work in the cache.
	run func(ctx context.Context, box *sandbox, m resultCache) (result, error)
}

// answer runs a query in a sandbox, unless the cache has its result.
func (ch *checker) answer(ctx context.Context, q query) (result, error) {
	self, err := os.Executable() // another keelson-image may ask in another way
	if err != nil {
		return result{}, err
	}
	// A result may quote a setting, so each user has their own.
	m := resultCache{cache: ch.cache, scope: strconv.Itoa(os.Geteuid())}
	programs, files := map[string]string{}, []string{self}
	for _, name := range q.programs {
		if programs[name], err = ch.board.Program(ctx, name); err != nil {
			return result{}, fmt.Errorf("%s: %w", q.doing, err)
		}
		files = append(files, programs[name])
	}
	for _, file := range files {
		digest, err := ch.cache.FileDigest(ctx, file)
		if err != nil {
			return result{}, err
		}
		m.scope += " " + digest
	}
	shown := ""
	if q.slow {
		shown = q.doing
	}
	return askOnce(ctx, m, shown, q.input, func() (result, error) {
		box, err := newSandbox(programs)
		if err != nil {
			return result{}, err
		}
		defer box.remove()
		found, err := q.run(ctx, box, m)
		if err != nil {
			err = fmt.Errorf("%s: %w", q.doing, err)
		}
		return found, err
	})
}

// resultCache is the part of the cache that contains some programs' answers.
type resultCache struct {
	cache *cache.Cache
	scope string
}

// askOnce asks only if the same input has not been asked about before.
func askOnce[T any](ctx context.Context, m resultCache, doing string, input any, ask func() (T, error)) (T, error) {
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
