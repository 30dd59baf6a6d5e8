// Package gather collects container images, from registries and local
// archives, into one OCI layout for a device's image folder.
package gather

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/internal/cache"
)

// parallelImages stays below what public registries take for abuse.
const parallelImages = 4

// Options says where images come from.
type Options struct {
	Cache *cache.Cache
	// Platform is such as "linux/arm64".
	Platform string
	// Archives are OCI or Docker archives, OCI layouts, or folders of these. No
	// registry is asked for an image that they carry. The last one wins a name.
	Archives []string
	// Mirrors lists, for a registry such as "docker.io", those to ask first.
	// Each is HOST[:PORT][/PREFIX], with "http://" before it if it has no TLS.
	Mirrors map[string][]string
	// Pins maps an image to the digest that it must have.
	Pins map[string]string
	// Likely are those of the images that are guesses. A failure says where each was found.
	Likely []Likely
	// Offline takes images only from Archives and, by digest, from the cache.
	Offline bool
	// RetryDelay is the first pause after a failed request. Zero is a second.
	RetryDelay time.Duration
}

// Images writes the images as an OCI layout into the new folder dir, all of
// them or nothing. The same images give the same bytes.
//
// The results are keyed by normalised name. A registry's pin is that of the
// image's index, so it is valid for every platform. A shared layer counts towards
// the first name only, so that the sizes add up.
func Images(
	ctx context.Context, opts Options, refs []string, dir string,
) (pins map[string]string, sizes map[string]int64, err error) {
	g, err := newGatherer(ctx, opts, refs)
	if err != nil {
		return nil, nil, err
	}
	images, err := forEach(ctx, g.names, func(name string) (found, error) { return g.find(ctx, name) })
	if err != nil {
		return nil, nil, err
	}
	if sizes, err = writeLayout(ctx, dir, images); err != nil {
		return nil, nil, err
	}
	pins = map[string]string{}
	for _, image := range images {
		pins[image.name] = image.Target().Digest.String()
	}
	return pins, sizes, nil
}

// found is an image whose layers are all on this machine.
type found struct {
	archive.Image
	name string
	// from contains the layers. For the cache it is a folder, in which each
	// layer's Member is an absolute path.
	from *archive.Archive
}

type gatherer struct {
	// names are the wanted images: normalised, sorted and once each.
	names    []string
	likely   []Likely
	pins     map[string]digest.Digest
	local    *archives
	registry *registry
}

func newGatherer(ctx context.Context, opts Options, refs []string) (*gatherer, error) {
	platform, err := platforms.Parse(opts.Platform)
	if err != nil {
		return nil, fmt.Errorf("%q is not a platform such as linux/arm64: %w", opts.Platform, err)
	}
	g := &gatherer{likely: opts.Likely, pins: map[string]digest.Digest{}}
	for _, ref := range refs {
		name, err := archive.Normalize(ref)
		if err != nil {
			return nil, err
		}
		g.names = append(g.names, name)
	}
	g.names = slices.Compact(slices.Sorted(slices.Values(g.names)))
	for ref, pin := range opts.Pins {
		name, err := archive.Normalize(ref)
		if err != nil {
			return nil, err
		}
		if g.pins[name], err = digest.Parse(pin); err != nil {
			return nil, fmt.Errorf("image %s is pinned to %q, which is not a digest; update the lock file", ref, pin)
		}
	}
	if g.registry, err = newRegistry(opts, platform); err != nil {
		return nil, err
	}
	g.local, err = scanArchives(ctx, opts.Archives, platform)
	return g, err
}

// forEach names every image that fails, so that one run shows all that needs fixing.
func forEach(ctx context.Context, names []string, get func(name string) (found, error)) ([]found, error) {
	images, failures := make([]found, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(parallelImages)
	for i, name := range names {
		group.Go(func() (err error) {
			if images[i], err = get(name); err != nil {
				failures[i] = fmt.Errorf("image %s: %w", name, err)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return images, errors.Join(failures...)
}

func (g *gatherer) pin(name string) digest.Digest {
	if _, inName, ok := strings.Cut(name, "@"); ok {
		return digest.Digest(inName)
	}
	return g.pins[name]
}

func (g *gatherer) find(ctx context.Context, name string) (found, error) {
	pin := g.pin(name)
	image, ok, err := g.local.find(name, pin)
	if ok || err != nil {
		return image, err
	}
	if own := g.local.builtLocally(name); own != "" && !slices.Contains(g.names, own) {
		return image, fmt.Errorf("no archive has it, but one has %s, and Docker Hub's would be someone else's image; "+
			"write %[1]s in the manifest, or tag the image as %s and save it again", own, name)
	}
	image, err = g.registry.pull(ctx, name, pin)
	if similar := archive.Similar(name, g.local.all); err != nil && len(similar) > 0 {
		err = fmt.Errorf("the archives have only %s; if that is meant, correct the name. Otherwise: %w",
			strings.Join(similar, " and "), err)
	}
	if other := g.local.foreign(name); err != nil && other != "" {
		err = fmt.Errorf("%s does not have it for %s, and %w", other, platforms.Format(g.registry.platform), err)
	}
	if at := slices.IndexFunc(g.likely, func(l Likely) bool { return l.is(name) }); err != nil && at >= 0 {
		err = fmt.Errorf("%w\n  it is named in %s; if that is never run, add it to build.images.omit",
			err, g.likely[at].Place)
	}
	return image, err
}
