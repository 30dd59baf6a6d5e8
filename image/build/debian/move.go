package debian

import (
	"context"
	"errors"
	"maps"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
)

// Move returns the pinned packages, with today's version of those that moves names. A package takes along the others
// that are built from its source, which need each other's exact version, and what it needs that is missing or too old.
func Move(ctx context.Context, c *cache.Cache, pinned, today []Package, moves func(string) bool) ([]Package, error) {
	m := mover{cache: c, chosen: byName(pinned), today: byName(today)}
	for _, p := range pinned {
		if _, kept := m.today[p.Name]; !kept && moves(p.Name) {
			delete(m.chosen, p.Name)
		}
	}
	for _, p := range today {
		if moves(p.Name) {
			if err := m.take(ctx, p); err != nil {
				return nil, err
			}
		}
	}
	return slices.SortedFunc(maps.Values(m.chosen), func(a, b Package) int { return strings.Compare(a.Name, b.Name) }), nil
}

type mover struct {
	cache         *cache.Cache
	chosen, today map[string]Package
}

func byName(packages []Package) map[string]Package {
	named := map[string]Package{}
	for _, p := range packages {
		named[p.Name] = p
	}
	return named
}

// source is the name of the package's folder in the archive's pool.
func (p Package) source() string { return path.Base(path.Dir(p.URL)) }

func (m mover) take(ctx context.Context, p Package) error {
	if m.chosen[p.Name].SHA256 == p.SHA256 {
		return nil
	}
	m.chosen[p.Name] = p
	for _, name := range slices.Sorted(maps.Keys(m.chosen)) {
		if m.chosen[name].source() != p.source() {
			continue
		}
		if sibling, kept := m.today[name]; !kept {
			delete(m.chosen, name) // such as the last kernel
		} else if err := m.take(ctx, sibling); err != nil {
			return err
		}
	}
	file, err := p.fetch(ctx, m.cache)
	if err != nil {
		return err
	}
	needs, err := run.Output(exec.CommandContext(ctx, "dpkg-deb", "--show", "--showformat=${Pre-Depends},${Depends}", file))
	if err != nil {
		return err
	}
	for need := range strings.SplitSeq(needs, ",") {
		if err := m.satisfy(ctx, need); err != nil {
			return err
		}
	}
	return nil
}

// relation matches one alternative of a dependency, such as "libc6:any (>= 2.38)".
var relation = regexp.MustCompile(`([a-z0-9][a-z0-9+.-]+)(?::\w+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+)\s*\))?`)

// satisfy leaves a virtual package to whichever of the pinned ones provides it.
func (m mover) satisfy(ctx context.Context, need string) error {
	alternatives := relation.FindAllStringSubmatch(need, -1)
	for _, alternative := range alternatives {
		if have, ok := m.chosen[alternative[1]]; ok {
			if enough, err := compare(ctx, have.Version, alternative[2], alternative[3]); enough || err != nil {
				return err
			}
		}
	}
	for _, alternative := range alternatives {
		if p, ok := m.today[alternative[1]]; ok {
			return m.take(ctx, p)
		}
	}
	return nil
}

func compare(ctx context.Context, have, operator, want string) (bool, error) {
	if operator == "" {
		return true, nil
	}
	err := exec.CommandContext(ctx, "dpkg", "--compare-versions", have, operator, want).Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return false, nil
	}
	return err == nil, err
}
