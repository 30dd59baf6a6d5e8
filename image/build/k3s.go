package build

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

const k3s = "k3s"

// addK3s bundles the binary, and offers the release's air-gap images to the
// plugin, which says which of them the board needs.
func (b *Builder) addK3s(ctx context.Context) error {
	if b.Config == nil || b.Config.Board.Cluster.Engine != k3s {
		return nil
	}
	// k3s has no setting for the place of its node password.
	const etc = "/etc/rancher"
	b.Parts.Programs.Dir(etc)
	b.Settings.OS.Persistent = union(b.Settings.OS.Persistent, []string{etc})
	if slices.Contains(b.Settings.Programs.Omit, k3s) {
		return nil
	}
	for _, name := range []string{"kubectl", "crictl"} { // ctr is containerd's own
		if !slices.Contains(b.Settings.Programs.Omit, name) {
			b.Parts.Programs.Link("/usr/bin/"+name, k3s)
		}
	}
	if _, added := b.Parts.Board[k3srelease.Program]; added {
		return nil
	}
	dir, release, err := b.k3sRelease(ctx)
	if err != nil {
		return err
	}
	program, images := filepath.Join(dir, release.Program()), filepath.Join(dir, release.Images())
	if err := b.checkArch(program); err != nil {
		return fmt.Errorf("k3s: %w", err)
	}
	if err := b.addProgram(ctx, k3srelease.Program, program, release.Version); err != nil || !exists(images) {
		return err
	}
	return b.offerK3sImages(ctx, images)
}

// k3sRelease returns a folder that has the release's files.
func (b *Builder) k3sRelease(ctx context.Context) (string, k3srelease.Release, error) {
	s := b.Settings.K3s
	release := k3srelease.Release{
		URL: strings.TrimSuffix(cmp.Or(s.URL, k3srelease.Official), "/"), Version: s.Version, Arch: b.Settings.Arch,
	}
	if s.Dir != "" {
		return s.Dir, release, nil
	}
	release.Version = cmp.Or(s.Version, "v"+b.kubernetes()+"+k3s1")
	dir, err := b.cache.Get(ctx, cache.Entry{
		Key:       cache.Key("programs/k3s", release.URL, release.Version, release.Arch),
		Doing:     "downloading k3s " + release.Version,
		Downloads: "k3s " + release.Version,
		Fill: func(ctx context.Context, dir string) error {
			for _, name := range []string{release.Program(), release.Images()} {
				if err := release.Download(ctx, name, "", filepath.Join(dir, name)); err != nil {
					return fmt.Errorf("%w; check build.k3s.version and the network, or give the release's files in build.k3s.dir", err)
				}
			}
			return nil
		},
	})
	return dir, release, err
}

func (b *Builder) offerK3sImages(ctx context.Context, file string) error {
	platform := platforms.OnlyStrict(platforms.MustParse("linux/" + b.Settings.Arch))
	scanned, err := archive.Scan(ctx, file, platform, func(int) {})
	if err != nil {
		return fmt.Errorf("read k3s's air-gap images from %s: %w", file, err)
	}
	var names []string
	for _, image := range scanned.Images {
		names = union(names, image.Names)
	}
	b.Parts.Programs.Text(k3srelease.ImageList, strings.Join(names, "\n")+"\n")
	// First, since a later archive wins a name.
	b.Settings.Images.Archives = slices.Concat([]string{file}, b.Settings.Images.Archives)
	return nil
}
