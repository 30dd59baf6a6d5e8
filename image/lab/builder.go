package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/labimages"
)

// builder drives a [build.Builder] for one node. It differs from `keelson-image build` in these ways:
//   - A faulty board still boots, and the node explains the fault as a device would. So findings are only
//     noted, and nothing is validated with Kubernetes's programs first.
//   - A site's keys are let in, since the image is for one node and is how that node gets its drop-in.
//   - Only container images are pinned, and those that are not pinned are assembled from programs.
type builder struct {
	*build.Builder
	cache     *cache.Cache
	imagePins map[string]string
}

// newBuilder adds the user's own files at once, so that a mistyped path fails before any slow work.
func newBuilder(c *cache.Cache, spec Spec) (builder, error) {
	settings, lock, err := readBoard(spec)
	if err != nil {
		return builder{}, err
	}
	inner, err := build.New(c, settings)
	if err != nil {
		return builder{}, err
	}
	// What `lab up --add` brings is meant to run inside the node only.
	inner.UseBuiltBinaries, inner.RunOnlyDeclaredPlugins = true, true
	err = inner.AddBoard(spec.Config)
	for _, add := range spec.Add {
		err = errors.Join(err, inner.AddFile(add.Dest, add.Source))
	}
	if err != nil {
		inner.Close()
		return builder{}, err
	}
	b := builder{Builder: inner, cache: c, imagePins: map[string]string{}}
	// A registry's pin is valid for every target. Where they differ, the node's own targets win.
	own := []string{build.Target(settings, build.Overlay), build.Target(settings, build.Disk)}
	for _, target := range append(slices.Sorted(maps.Keys(lock)), own...) {
		maps.Copy(b.imagePins, lock[target].Of(lockfile.Image).Digests())
	}
	return b, nil
}

// readBoard fails only for the [build] table and the lock file. Any other mistake is the node's to explain.
func readBoard(spec Spec) (board.Settings, lockfile.File, error) {
	overrides := board.Overrides{
		Arch: runtime.GOARCH, Init: string(spec.Init), Version: spec.Version,
		Kubernetes: spec.Programs.Kubernetes, ProgramsDir: spec.Programs.Dir,
	}
	loaded, err := config.Load(config.Sources{File: spec.Config})
	if spec.Config == "" || err != nil {
		return board.Defaults(overrides), nil, nil
	}
	settings, err := board.Load(spec.Config, overrides)
	if err != nil {
		return settings, nil, err
	}
	if loaded.Plugins["upgrade"].Enabled { // it runs grub-editenv, and a root of layers has no boot loader
		settings.OS.Packages = append(settings.OS.Packages, "grub-common")
	}
	lock, err := lockfile.Read(lockfile.Beside(spec.Config))
	return settings, lock, err
}

// noteFindings returns err, unless it is about mistakes in the board.
func (b builder) noteFindings(err error) error {
	if _, ok := errors.AsType[build.Findings](err); !ok {
		return err
	}
	b.cache.Note(fmt.Sprintf("booting all the same, but `keelson-image build` would refuse this: %v", err))
	return nil
}

// collect fills Parts, and returns the folder of the Debian root. It does the slow work
// side by side: some of it waits for the network and some for the processor.
func (b builder) collect(ctx context.Context, checkout string, request debian.Request) (base string, err error) {
	var system baseSystem
	options := build.ProgramOptions(b.Settings)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		system, err = getBaseSystem(groupCtx, b.cache, request, options, labimages.ProgramNames())
		return err
	})
	group.Go(func() error { return b.survey(groupCtx, checkout) })
	if err := group.Wait(); err != nil {
		return "", err
	}
	b.RecordPackages(system.packages)
	if err := b.AddPrograms(ctx); err != nil {
		return "", err
	}
	if err := b.assembleOlderImages(ctx, system); err != nil {
		return "", err
	}
	if err := b.gatherImages(ctx, system.archives); err != nil {
		return "", err
	}
	release := tree.Tree{}
	err = b.AddRelease(release)
	b.Parts.Board = tree.Merge(release, b.Parts.Board) // the small layer that changes anyway
	return system.root, err
}

func (b builder) survey(ctx context.Context, checkout string) error {
	b.TurnOnFirewall()
	if err := b.noteFindings(b.LoadConfig()); err != nil {
		return err
	}
	if err := b.noteFindings(b.AddSoftware(ctx, checkout)); err != nil {
		return err
	}
	return b.noteFindings(b.Survey(ctx))
}

// engine names the board's engine. A finished root, in base, may have its own config.
func (b builder) engine(base string) string {
	loaded := b.Config
	switch {
	case loaded != nil:
	case b.Parts.Board[config.BoardFile].Source != "":
		_ = b.LoadConfig() // its mistakes are the node's to explain
		loaded = b.Config
	default:
		if own, err := config.Load(config.Sources{Root: base}); err == nil {
			loaded = own
		}
	}
	if loaded == nil {
		return "kubeadm"
	}
	return loaded.Board.Cluster.Engine
}
