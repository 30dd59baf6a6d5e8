package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	kubeletPath = "/usr/bin/kubelet"
	oldestKey   = "plugins.upgrade.oldest_kubernetes"
)

// planUpgradePath sets upgradePath from the upgrade plugin's oldest_kubernetes.
func (b *Builder) planUpgradePath() error {
	oldest := b.upgradeSettings().OldestKubernetes
	if oldest == "" {
		return nil
	}
	versions, err := b.upgradePathFrom(strings.TrimPrefix(oldest, "v"))
	if err != nil {
		return fmt.Errorf("%s is %q, but %w", oldestKey, oldest, err)
	}
	b.upgradePath = versions
	return nil
}

func (b *Builder) upgradePathFrom(oldest string) ([]string, error) {
	exact := strings.Count(oldest, ".") != 1
	if !exact {
		oldest += ".0"
	}
	from, fromErr := addon.ParseVersion(oldest)
	to, toErr := addon.ParseVersion(b.kubernetes())
	switch name := b.Config.Board.Cluster.Engine; {
	case name != kubeadm:
		return nil, fmt.Errorf("the %s engine runs only the image's one version of Kubernetes; "+
			"remove the key, and make a release for each minor version", name)
	case fromErr != nil || toErr != nil:
		return nil, errors.Join(fromErr, toErr)
	case b.Settings.Programs.Dir != "" && b.Settings.Kubernetes == "":
		return nil, errors.New("the version in build.programs.dir is not known; set build.kubernetes")
	case slices.Contains(b.Settings.Programs.Omit, "kubelet"):
		return nil, errors.New("each older version brings a kubelet; take it out of build.programs.omit")
	case from.Major != to.Major || from.Minor > to.Minor:
		return nil, fmt.Errorf("the image has %s, and Kubernetes is never downgraded; lower it, or raise build.kubernetes",
			to)
	case from.Minor == to.Minor:
		return nil, nil
	case to.Minor-from.Minor > controlplane.KubeletLag:
		return nil, fmt.Errorf("the image has %s, and kube-proxy and the workers, "+
			"which follow last, may be only %d minor versions behind; "+
			"upgrade in two releases", to, controlplane.KubeletLag)
	case exact:
		between, err := programs.VersionsBetween(oldest, to.String())
		return slices.Concat([]string{oldest}, between, []string{to.String()}), err
	}
	pinned, err := programs.VersionsBetween(addon.Version{Major: from.Major, Minor: from.Minor - 1}.String(), to.String())
	if err != nil {
		return nil, fmt.Errorf("this keelson-image pins no such release; name a patch release too: %w", err)
	}
	return append(pinned, to.String()), nil
}

// addOlderVersions carries the kubelet of each older version on the upgrade path and, for a control plane, its
// kubeadm. It adds the images of their static pods to Needs.
func (b *Builder) addOlderVersions(ctx context.Context) error {
	if len(b.upgradePath) == 0 {
		return nil
	}
	own := b.upgradePath[len(b.upgradePath)-1]
	b.Parts.Programs[versionedPath(own, "kubelet")] = b.Parts.Programs[kubeletPath]
	b.Parts.Programs[kubeletPath] = tree.Node{Mode: 0o755, Text: kubeletLauncher(own)}
	repositories := staticPodRepositories(b.Needs.Images)
	b.Needs.OlderImages = map[string][]string{}
	for i, version := range b.olderVersions() {
		err := b.addOlderProgram(ctx, version, "kubelet")
		// A device that is at the oldest has its static pods already.
		if err == nil && i > 0 && len(repositories) > 0 {
			b.Needs.OlderImages[version], err = b.addOlderControlPlane(ctx, version, repositories)
		}
		if err != nil {
			return fmt.Errorf("carry Kubernetes %s, for %s: %w", version, oldestKey, err)
		}
		b.Needs.Images = union(b.Needs.Images, b.Needs.OlderImages[version])
	}
	return nil
}

// olderVersions is the upgrade path without the image's own version.
func (b *Builder) olderVersions() []string { return b.upgradePath[:max(len(b.upgradePath)-1, 0)] }

func versionedPath(version, program string) string {
	return path.Join(controlplane.StepsDir, version, program)
}

// staticPodRepositories says where the board takes each program's image from. A worker has none.
func staticPodRepositories(images []string) map[string]string {
	repositories := map[string]string{}
	for _, image := range images {
		if repository, _ := addon.SplitImage(image); path.Base(repository) == "kube-apiserver" {
			for _, program := range programs.StaticPods() {
				repositories[program] = path.Join(path.Dir(repository), program)
			}
		}
	}
	return repositories
}

func (b *Builder) addOlderControlPlane(
	ctx context.Context, version string, repositories map[string]string,
) ([]string, error) {
	if err := b.addOlderProgram(ctx, version, kubeadm); err != nil {
		return nil, err
	}
	local, err := b.getOlder(ctx, b.olderOptions(version, runtime.GOARCH), kubeadm)
	if err != nil {
		return nil, err
	}
	named, err := osimage.ControlPlaneImages(ctx, local[kubeadm])
	var images []string
	for _, program := range programs.StaticPods() {
		_, tag := addon.SplitImage(named[program])
		images = append(images, repositories[program]+":"+tag)
	}
	return images, err
}

func (b *Builder) addOlderProgram(ctx context.Context, version, name string) error {
	paths, err := b.OlderPrograms(ctx, version, name)
	if err == nil {
		err = b.checkArch(paths[name])
	}
	if err != nil {
		return err
	}
	dest := versionedPath(version, name)
	b.Parts.Programs.Program(dest, paths[name])
	input := lockfile.Input{Kind: lockfile.Program, Name: b.inputName(dest), Version: version}
	return b.recordFile(ctx, input, paths[name])
}

// inputName tells an older version's program from the image's own.
func (b *Builder) inputName(dest string) string {
	dir, version := path.Split(path.Dir(dest))
	if path.Clean(dir) == controlplane.StepsDir && version != b.kubernetes() {
		return path.Base(dest) + "-" + version
	}
	return path.Base(dest)
}

// olderOptions prefers a folder named after the version, inside the user's own folder of programs.
func (b *Builder) olderOptions(version, arch string) programs.Options {
	options := programs.Options{Kubernetes: version, Arch: arch}
	own := cmp.Or(b.Settings.Programs.Dir, os.Getenv("KEELSON_PROGRAMS_DIR"))
	if own != "" && arch == b.Settings.Arch && exists(filepath.Join(own, version)) {
		options.Dir = filepath.Join(own, version)
	}
	return options
}

// OlderPrograms returns programs of a version on the upgrade path, for the board's architecture.
func (b *Builder) OlderPrograms(ctx context.Context, version string, names ...string) (programs.Paths, error) {
	return b.getOlder(ctx, b.olderOptions(version, b.Settings.Arch), names...)
}

func (b *Builder) getOlder(ctx context.Context, options programs.Options, names ...string) (programs.Paths, error) {
	store, err := programs.NewStore(b.cache, options)
	if err != nil {
		return nil, err
	}
	if options.Dir == "" && store.Version(kubeadm) == "" {
		return nil, fmt.Errorf("KEELSON_PROGRAMS_DIR contains another version; give it a folder %s, or unset it",
			options.Kubernetes)
	}
	return store.Get(ctx, names...)
}

// kubeletLauncher stands in the kubelet's place, so that the services are those of any other image.
func kubeletLauncher(own string) string {
	return fmt.Sprintf(`#!/bin/sh
# Starts the kubelet that this node has reached, which is never newer than its API server.
for file in %s %s; do
	[ -f "$file" ] && read -r minor <"$file" || continue
	for kubelet in %s/"$minor".*/kubelet; do
		[ -x "$kubelet" ] && exec "$kubelet" "$@"
	done
done
exec %s "$@"
`, controlplane.TriedKubeletFile, controlplane.ReachedKubeletFile, controlplane.StepsDir, versionedPath(own, "kubelet"))
}
