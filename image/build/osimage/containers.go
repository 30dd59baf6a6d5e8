package osimage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/cni"
)

const (
	// ArchiveDir holds the device's container images.
	ArchiveDir = "/usr/share/keelson/images"
	// ProbeImage is a workload that looks up a name or sleeps.
	ProbeImage = "keelson.dev/lab/probe:1"
)

// assembler makes container images from programs, and from the libraries of
// the Debian root in base.
type assembler struct {
	cache    *cache.Cache
	programs programs.Paths
	base     string
}

// Assemble stands in for a registry. It returns an archive for every image that
// kubeadm names, and for the policy enforcer and the probe, by the image's name.
func Assemble(ctx context.Context, c *cache.Cache, paths programs.Paths, base string) (map[string]string, error) {
	names, err := kubeadmImages(ctx, paths["kubeadm"])
	if err != nil {
		return nil, err
	}
	return AssembleImages(ctx, c, paths, base, append(names, cni.PolicyImage, ProbeImage))
}

// AssembleImages is [Assemble] for the named images.
func AssembleImages(ctx context.Context, c *cache.Cache, paths programs.Paths, base string, names []string) (map[string]string, error) {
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
func ArchiveName(image string) string { return programOf(image) + ".tar" }

func kubeadmImages(ctx context.Context, kubeadm string) ([]string, error) {
	// Told no version, kubeadm would ask the internet for one.
	version, err := run.Output(exec.CommandContext(ctx, kubeadm, "version", "--output=short"))
	if err != nil {
		return nil, err
	}
	names, err := run.Output(exec.CommandContext(ctx, kubeadm, "config", "images", "list", "--kubernetes-version", strings.TrimSpace(version)))
	return strings.Fields(names), err
}

// ControlPlaneImages returns the images that a kubeadm names, by program.
func ControlPlaneImages(ctx context.Context, kubeadm string) (map[string]string, error) {
	names, err := kubeadmImages(ctx, kubeadm)
	images := map[string]string{}
	for _, name := range names {
		images[programOf(name)] = name
	}
	return images, err
}

// programOf turns registry.k8s.io/coredns/coredns:v1.12.1 into coredns.
func programOf(image string) string {
	program, _, _ := strings.Cut(path.Base(image), ":")
	return program
}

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
		Key:   cache.Key("containers/"+programOf(name), inputs...),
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
	program := programOf(name)
	source, ok := a.programs[program]
	if !ok {
		return oci.Image{}, fmt.Errorf("this kubeadm needs a program, %s, that Keelson cannot get; choose another Kubernetes version", program)
	}
	built, err := Inspect(source)
	if err != nil {
		return oci.Image{}, err
	}
	image := oci.Image{Name: name, Arch: built.Arch, Entrypoint: "/usr/local/bin/" + program}
	if program == programs.PolicyEnforcer {
		image.Entrypoint = cni.PolicyProgram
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
		if err := errors.Join(addLibraries(libraries, a.base, nft), addIPTables(files, libraries, a.base, built.Arch)); err != nil {
			return oci.Image{}, err
		}
	}
	if len(libraries) > 0 {
		image.Layers = append(image.Layers, libraries)
	}
	image.Layers = append(image.Layers, files)
	return image, nil
}
