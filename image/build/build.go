// Package build makes a board's image from its config. It asks the board's own
// plugins what they need, and gathers that and no more.
//
// [Image], [Lock], [Validate] and [Pull] each do a whole job, and stop at the first mistake in the board.
// A caller that wants the files in another form, or can live with a mistake, drives a [Builder] itself.
package build

import (
	"context"
	"errors"
	"os"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// Builder collects the files of one image in Parts. Call AddBoard, LoadConfig, AddSoftware, Survey, AddPrograms and
// AddImages in that order, and Close at the end. After [Findings] the caller may go on; after any other error it may
// not. A Builder is not safe for concurrent use.
type Builder struct {
	Settings board.Settings
	// UseBuiltBinaries takes a checkout's bin/ as it is. Otherwise Keelson is compiled first.
	UseBuiltBinaries bool
	// RunOnlyDeclaredPlugins keeps a plugin that was added as a plain file, and not by build.plugins, from being run
	// on this machine. What it needs is then not gathered.
	RunOnlyDeclaredPlugins bool

	// Config is the device's. It is nil until LoadConfig has succeeded.
	Config *config.Config
	// Needs is set by Survey, and AddPrograms adds to it.
	Needs Needs
	Parts Parts
	// Scratch is a private folder that lasts until Close.
	Scratch string

	cache *cache.Cache
	// pins is nil when the inputs are to be chosen afresh.
	pins lockfile.Inputs
	// moving is set by [LockOnly], which also takes inputs that have no pin.
	moving  lockfile.Selection
	offline bool
	// lockCommand is what a user runs to pin this build's inputs afresh.
	lockCommand string
	// bootKey is nil for a board that has none.
	bootKey *bootkey.Key

	inputs         lockfile.Inputs
	keelsonVersion string
	// firstParty names every plugin in keelson-plugins, carried or not.
	firstParty []string
	agent      agentSource
	// upgradePath has a version of each minor of Kubernetes that the image upgrades from, oldest first, and last its
	// own. It is empty for a board that does not ask.
	upgradePath []string
	snapshot    *catalog.Snapshot
	images      Layout
	// needed names the container images that the board asks for.
	needed []string
	// likely are those that its manifests name outside pod specs.
	likely []gather.Likely
	// sites go on an installer stick, and never in its root.
	sites stickSites
}

// Parts are the image's files, by where they come from.
type Parts struct{ Programs, Images, Manifests, Keelson, Board tree.Tree }

// InOrder puts last what may replace the rest.
func (p Parts) InOrder() []tree.Tree {
	return []tree.Tree{p.Programs, p.Images, p.Manifests, p.Keelson, p.Board}
}

// Findings is the error for mistakes in a board. The method that returns it has done all of its work that the
// mistakes allow, so an image can still be made, although a device would not run it as intended.
type Findings struct{ mistakes error }

func (f Findings) Error() string { return f.mistakes.Error() }
func (f Findings) Unwrap() error { return f.mistakes }

// findings returns nil if there is no mistake. An interruption is not the board's mistake, and stays a plain error.
func findings(mistakes ...error) error {
	err := errors.Join(mistakes...)
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return Findings{err}
}

// New returns a Builder with no files yet.
func New(c *cache.Cache, settings board.Settings) (*Builder, error) {
	scratch, err := c.Scratch()
	if err != nil {
		return nil, err
	}
	return &Builder{cache: c, Settings: settings, Scratch: scratch, Parts: Parts{
		Programs: tree.Tree{}, Images: tree.Tree{}, Manifests: tree.Tree{}, Keelson: tree.Tree{}, Board: tree.Tree{},
	}}, nil
}

// Close removes Scratch, and with it some of the files that Parts names.
func (b *Builder) Close() { _ = os.RemoveAll(b.Scratch) } // the cache sweeps up what stays

func (b *Builder) init() osimage.Init { return osimage.Init(b.Settings.Init) }

// AddSoftware adds all that the plugins describe themselves from: Keelson, k3s, vendors' plugins, manifests and keys.
// keelson is a checkout, or a release's tarball or folder. It may return [Findings].
func (b *Builder) AddSoftware(ctx context.Context, keelson string) error {
	if err := b.addKeelson(ctx, keelson); err != nil {
		return err
	}
	for _, add := range []func(context.Context) error{
		b.addK3s, b.addVendorPlugins, b.addAddons, b.addCharts, b.addKustomizations,
	} {
		if err := add(ctx); err != nil {
			return err
		}
	}
	if err := b.checkPluginNames(); err != nil {
		return err
	}
	pinned, err := upstream.Pinned()
	if err != nil {
		return err
	}
	chosen, unknownVersions := b.chooseManifests(pinned)
	if err := b.addManifests(ctx, chosen); err != nil {
		return err
	}
	return findings(unknownVersions, b.addUpgrades(), b.checkDropInKey())
}
