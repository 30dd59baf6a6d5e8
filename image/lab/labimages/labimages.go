// Package labimages stands in for a container registry in the lab. It assembles the images that kubeadm names, and a
// small workload for tests, from programs that it gets or compiles.
package labimages

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// ProbeImage is a workload that looks up a name or sleeps.
const ProbeImage = "keelson.dev/lab/probe:1"

var (
	//go:embed pause/main.go
	pauseSource string
	//go:embed probe/main.go
	probeSource string
)

// NewStore returns a store that also has the lab's own programs, pause and probe.
func NewStore(c *cache.Cache, opts programs.Options) (*programs.Store, error) {
	store, err := programs.NewStore(c, opts)
	if err != nil {
		return nil, err
	}
	store.AddSource("pause", pauseSource)
	store.AddSource("probe", probeSource)
	return store, nil
}

// ProgramNames lists the programs of [NewStore], sorted.
func ProgramNames() []string {
	return slices.Sorted(slices.Values(append(programs.Names(), "pause", "probe")))
}

// All returns an archive for every image that kubeadm names, and for the policy enforcer and the probe, by the
// image's name. base is a Debian root, which supplies the libraries.
func All(ctx context.Context, c *cache.Cache, paths programs.Paths, base string) (map[string]string, error) {
	named, err := osimage.ControlPlaneImages(ctx, paths["kubeadm"])
	if err != nil {
		return nil, err
	}
	return Assemble(ctx, c, paths, base, append(slices.Sorted(maps.Values(named)), wellknown.PolicyImage, ProbeImage))
}

// assembler makes container images from programs, and from the libraries of
// the Debian root in base.
type assembler struct {
	cache    *cache.Cache
	programs programs.Paths
	base     string
}

// Assemble is [All] for the named images.
func Assemble(
	ctx context.Context, c *cache.Cache, paths programs.Paths, base string, names []string,
) (map[string]string, error) {
	a := assembler{cache: c, programs: paths, base: base}
	archives := make([]string, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for i, name := range names {
		group.Go(func() (err error) {
			if archives[i], err = a.containerArchive(ctx, name); err != nil {
				return fmt.Errorf("assemble %s: %w", name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	byName := map[string]string{}
	for i, name := range names {
		byName[name] = archives[i]
	}
	return byName, nil
}

// ArchiveName returns the file name for an assembled image, such as coredns.tar.
func ArchiveName(image string) string { return osimage.ProgramOf(image) + ".tar" }

func (a assembler) containerArchive(ctx context.Context, name string) (string, error) {
	image, err := a.containerImage(name)
	if err != nil {
		return "", err
	}
	inputs := []string{name, image.Entrypoint}
	for _, layer := range image.Layers {
		digest, err := layer.Digest(ctx, a.cache)
		if err != nil {
			return "", err
		}
		inputs = append(inputs, digest)
	}
	dir, err := a.cache.Get(ctx, cache.Entry{
		Key:   cache.Key("containers/"+osimage.ProgramOf(name), inputs...),
		Doing: "assembling " + name,
		Fill: func(_ context.Context, dir string) error {
			archive, err := os.Create(filepath.Join(dir, "image.tar"))
			if err != nil {
				return err
			}
			return errors.Join(image.WriteArchive(archive), archive.Close())
		},
	})
	return filepath.Join(dir, "image.tar"), err
}

func (a assembler) containerImage(name string) (oci.Image, error) {
	program := osimage.ProgramOf(name)
	source, ok := a.programs[program]
	if !ok {
		return oci.Image{}, fmt.Errorf("this kubeadm needs a program, %s, that Keelson cannot get; "+
			"choose another Kubernetes version", program)
	}
	built, err := osimage.Inspect(source)
	if err != nil {
		return oci.Image{}, err
	}
	image := oci.Image{Name: name, Arch: built.Arch, Entrypoint: "/usr/local/bin/" + program}
	if program == programs.PolicyEnforcer {
		image.Entrypoint = wellknown.PolicyProgram
	}
	libraries, files := tree.Tree{}, tree.Tree{}
	files.Program(image.Entrypoint, source)
	if err := addLibraries(libraries, a.base, source); err != nil {
		return oci.Image{}, err
	}
	if program == "kube-proxy" {
		nft := filepath.Join(a.base, "usr/sbin/nft")
		files.Program("/usr/sbin/nft", nft)
		// Without it nft lists protocols by number, and a restarted kube-proxy
		// takes its own Services for leftovers and deletes them.
		files.Text("/etc/protocols", "tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n")
		err := errors.Join(addLibraries(libraries, a.base, nft), addIPTables(files, libraries, a.base, built.Arch))
		if err != nil {
			return oci.Image{}, err
		}
	}
	if len(libraries) > 0 {
		image.Layers = append(image.Layers, libraries)
	}
	image.Layers = append(image.Layers, files)
	return image, nil
}
