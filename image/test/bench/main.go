// Command bench measures lab nodes, and prints `name ours baseline ratio` for
// each figure. docs/performance.md says what each one is.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
)

// part is the measurements that share their nodes.
type part struct {
	name    string
	measure func(bench, context.Context) ([]figure, error)
}

func parts() []part {
	return []part{
		{"boot", bench.boot}, {"cluster", bench.cluster}, {"failover", bench.failover}, {"addons", bench.addOns},
		{"idle", bench.idle}, {"footprint", bench.footprint}, {"repair", bench.repair}, {"scale", bench.scale},
		{"updates", bench.updates}, {"fleet", bench.fleet},
	}
}

func main() {
	initName := flag.String("init", "systemd", "init system: systemd or openrc")
	pairs := flag.Int("pairs", 5, "how many times to measure each way")
	only := flag.String("only", "", "the parts to measure, with commas between them; by default all")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measureAll(ctx, *initName, *pairs, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(only string) ([]part, error) {
	if only == "" {
		return parts(), nil
	}
	var names []string
	for _, p := range parts() {
		names = append(names, p.name)
	}
	var chosen []part
	for name := range strings.SplitSeq(only, ",") {
		at := slices.Index(names, name)
		if at < 0 {
			return nil, fmt.Errorf("there is no part %q: choose from %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, parts()[at])
	}
	return chosen, nil
}

// measureAll goes on after a part has failed, since a run is long.
func measureAll(ctx context.Context, initName string, pairs int, only string) error {
	init, initErr := osimage.ParseInit(initName)
	chosen, partsErr := choose(only)
	if err := errors.Join(initErr, partsErr); err != nil {
		return err
	}
	if pairs < 1 {
		return errors.New("-pairs must be at least 1")
	}
	var failures []error
	for _, p := range chosen {
		if err := p.print(ctx, bench{init: init, pairs: pairs}); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func (p part) print(ctx context.Context, b bench) error {
	// Not /tmp, which is often in memory.
	dir, err := os.MkdirTemp("/var/tmp", "keelson-bench-")
	if err != nil {
		return err
	}
	b.files = fixture.Folder(dir)
	figures, err := p.measure(b, ctx)
	if err == nil {
		for _, f := range figures {
			fmt.Println(f)
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}
