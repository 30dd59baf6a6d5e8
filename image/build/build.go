// Package build makes a board's image from its config. It asks the board's own
// plugins what they need, and gathers that and no more.
package build

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// builder is one build. Its steps add parts and note their inputs.
type builder struct {
	cache    *cache.Cache
	settings board.Settings
	// pins is nil when the inputs are to be chosen afresh.
	pins    lockfile.Inputs
	offline bool
	// lockCommand is what a user runs to pin this build's inputs afresh.
	lockCommand string
	// lenient is for the lab, where a faulty board boots and explains itself as a device would.
	lenient bool
	scratch string

	// config is nil only in a lenient build.
	config         *config.Config
	keelsonVersion string
	// firstParty names every plugin in keelson-plugins, carried or not.
	firstParty []string
	agent      agentSource
	inputs     lockfile.Inputs
	parts      parts
	images     gathered
	// needed names the container images that the board asks for.
	needed []string
	// likely are those that its manifests name outside pod specs.
	likely []gather.Likely
}

// parts are the image's files, by where they come from.
type parts struct{ programs, images, manifests, keelson, board tree.Tree }

// inOrder puts last what may replace the rest.
func (p parts) inOrder() []tree.Tree {
	return []tree.Tree{p.programs, p.images, p.manifests, p.keelson, p.board}
}

func merge(trees ...tree.Tree) tree.Tree {
	all := tree.Tree{}
	for _, files := range trees {
		maps.Copy(all, files)
	}
	return all
}

func newBuilder(c *cache.Cache, settings board.Settings) (*builder, error) {
	scratch, err := c.Scratch()
	if err != nil {
		return nil, err
	}
	return &builder{cache: c, settings: settings, scratch: scratch, parts: parts{
		programs: tree.Tree{}, images: tree.Tree{}, manifests: tree.Tree{}, keelson: tree.Tree{}, board: tree.Tree{},
	}}, nil
}

func (b *builder) close() { _ = os.RemoveAll(b.scratch) } // the cache sweeps up what stays

func (b *builder) init() osimage.Init { return osimage.Init(b.settings.Init) }

// describe adds all that the plugins describe themselves from, and asks them.
func (b *builder) describe(ctx context.Context, keelson string) (needs, error) {
	if err := b.tolerate(b.loadConfig()); err != nil {
		return needs{}, err
	}
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return b.addKeelson(ctx, keelson) }, b.addK3s, b.addVendorPlugins, b.addAddons, b.addCharts, b.addManifests,
	} {
		if err := step(ctx); err != nil {
			return needs{}, err
		}
	}
	if err := b.tolerate(b.addUpgrades()); err != nil {
		return needs{}, err
	}
	if err := b.checkDropIns(); err != nil {
		return needs{}, err
	}
	// Before any plugin runs, since it may be the very file that was swapped.
	if err := b.checkPins(); err != nil || b.config == nil {
		return needs{}, err
	}
	n, err := b.survey(ctx)
	if err != nil {
		return n, err
	}
	return b.addAgent(ctx, n)
}

// tolerate makes a note of a fault in the board, if the build is lenient.
func (b *builder) tolerate(err error) error {
	if err == nil || !b.lenient || errors.Is(err, context.Canceled) {
		return err
	}
	b.cache.Note(fmt.Sprintf("booting all the same, but `keelson-image build` would refuse this: %v", err))
	return nil
}
