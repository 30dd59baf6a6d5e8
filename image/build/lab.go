package build

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// ForLab builds the same root as [Image], less the kernel and what else
// hardware needs, as layers that are cached one by one. It needs root.
func ForLab(ctx context.Context, c *cache.Cache, spec osimage.Spec, machine osimage.Machine) (osimage.Image, error) {
	b, err := labBuilder(c, spec)
	if err != nil {
		return osimage.Image{}, err
	}
	defer b.close()
	if err := b.addBoard(spec.Config, spec.Add); err != nil { // first, so that a mistyped path fails at once
		return osimage.Image{}, err
	}
	base := spec.Root
	if base == "" {
		if base, _, err = b.collectForLab(ctx, spec.Checkout, b.debianRequest()); err != nil {
			return osimage.Image{}, err
		}
	} else if !exists(base + "/usr") {
		return osimage.Image{}, fmt.Errorf("%s is not a root: it has no usr; give the folder that an image was unpacked in", base)
	}
	adaptation, err := machine(spec.Init, b.labEngine(base), base)
	if err != nil {
		return osimage.Image{}, err
	}
	large := takeLarge(b.parts.board)
	layers := b.parts.inOrder()
	layers = slices.Insert(layers, len(layers)-1, merge(b.rootFolders(), adaptation), large)
	image, err := osimage.Stack(ctx, c, base, layers, spec.Remove)
	image.Persistent = append(osimage.PersistentPaths(), b.settings.OS.Persistent...)
	return image, err
}

// takeLarge moves large files to a layer of their own, which nodes share though their configs differ.
func takeLarge(files tree.Tree) tree.Tree {
	large := tree.Tree{}
	for name, node := range files {
		if info, err := os.Stat(node.Source); err == nil && node.Mode.IsRegular() && info.Size() > 20<<20 {
			large[name] = node
			delete(files, name)
		}
	}
	return large
}

// labEngine names the board's engine. A finished root has its own config.
func (b *builder) labEngine(base string) string {
	if b.config != nil {
		return b.config.Board.Cluster.Engine
	}
	if b.parts.board[config.BoardFile].Source != "" {
		base = filepath.Join(b.scratch, "config")
		_ = b.loadConfig() // it lays the board's files out there; their faults are the node's to explain
	}
	if loaded, err := config.Load(config.Sources{Root: base}); err == nil {
		return loaded.Board.Cluster.Engine
	}
	return kubeadm
}

func labBuilder(c *cache.Cache, spec osimage.Spec) (*builder, error) {
	overrides := board.Overrides{Arch: runtime.GOARCH, Init: string(spec.Init), Version: spec.Version, Kubernetes: spec.Programs.Kubernetes, ProgramsDir: spec.Programs.Dir}
	settings, lock := board.Defaults(overrides), lockfile.File{}
	// Any other mistake in the config is the node's to explain.
	if cfg, err := config.Load(config.Sources{File: spec.Config}); spec.Config != "" && err == nil {
		if settings, err = board.Load(spec.Config, overrides); err != nil {
			return nil, err
		}
		settings.OS.Packages = append(settings.OS.Packages, labBootTools(cfg)...)
		if lock, err = lockfile.Read(lockfile.Beside(spec.Config)); err != nil {
			return nil, err
		}
	}
	b, err := newBuilder(c, settings)
	if err != nil {
		return nil, err
	}
	b.lenient = true
	// A registry's pin holds for every target. Where they differ, the last counts.
	for _, name := range append(slices.Sorted(maps.Keys(lock)), target(settings, Overlay), target(settings, Disk)) {
		b.pins = append(b.pins, lock[name].Of(lockfile.Image)...)
	}
	return b, nil
}

// collectForLab returns the Debian root. It does the slow work side by side:
// some of it waits for the network and some for the processor.
func (b *builder) collectForLab(ctx context.Context, checkout string, request debian.Request) (string, needs, error) {
	var (
		n     needs
		stock labStock
	)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		stock, err = b.stock(groupCtx, request, programs.Names())
		return err
	})
	group.Go(func() (err error) {
		n, err = b.describe(groupCtx, checkout)
		return err
	})
	if err := group.Wait(); err != nil {
		return "", n, err
	}
	b.recordPackages(stock.packages)
	if err := b.addPrograms(ctx, n); err != nil {
		return "", n, err
	}
	stepImages, err := b.addSteps(ctx, n)
	if err == nil {
		err = b.assembleSteps(ctx, stepImages, stock)
	}
	if err == nil {
		err = b.gatherForLab(ctx, n.with(stepImages), stock.assembled)
	}
	if err != nil {
		return "", n, err
	}
	release := tree.Tree{}
	err = b.addRelease(release)
	b.parts.board = merge(release, b.parts.board) // the small layer that changes anyway
	return stock.base, n, err
}

// labStock is what the lab has in place of a registry and a lock file.
type labStock struct {
	base      string
	packages  []debian.Package
	assembled map[string]string
}

func (b *builder) stock(ctx context.Context, request debian.Request, names []string) (s labStock, err error) {
	store, err := programs.NewStore(b.cache, b.programOptions())
	if err != nil {
		return s, err
	}
	var paths programs.Paths
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if s.packages, err = debian.ResolveOnce(groupCtx, b.cache, request); err == nil {
			s.base, err = debian.Install(groupCtx, b.cache, request, s.packages)
		}
		return err
	})
	group.Go(func() (err error) {
		paths, err = store.Get(groupCtx, names...)
		return err
	})
	if err := group.Wait(); err != nil {
		return s, err
	}
	s.assembled, err = osimage.Assemble(ctx, b.cache, paths, s.base)
	return s, err
}

// LabImages returns a folder with an archive of each image that the lab assembles.
func LabImages(ctx context.Context, c *cache.Cache, options programs.Options) (string, error) {
	b, err := labBuilder(c, osimage.Spec{Init: osimage.Systemd, Programs: options})
	if err != nil {
		return "", err
	}
	defer b.close()
	b.settings.Arch = cmp.Or(options.Arch, b.settings.Arch)
	// runc is in no image, and for another architecture it would have to be downloaded.
	names := slices.DeleteFunc(programs.Names(), func(name string) bool { return name == "runc" })
	stock, err := b.stock(ctx, b.debianRequest(), names)
	if err != nil {
		return "", err
	}
	links := tree.Tree{}
	for name, archive := range stock.assembled {
		links.Link("/"+osimage.ArchiveName(name), archive)
	}
	dir, err := c.Get(ctx, cache.Entry{
		Key:  cache.Key("containers/links", slices.Sorted(maps.Values(stock.assembled))...),
		Fill: func(_ context.Context, dir string) error { return links.WriteDir(filepath.Join(dir, "images")) },
	})
	return filepath.Join(dir, "images"), err
}
