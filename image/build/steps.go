package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

func staticPodPrograms() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

// steps returns a version of each minor that the image upgrades from, oldest
// first, and last its own. It returns none for a board that does not ask.
func (b *builder) steps() ([]string, error) {
	settings := b.upgradeSettings()
	if settings.OldestKubernetes == "" {
		return nil, nil
	}
	steps, err := b.stepsFrom(strings.TrimPrefix(settings.OldestKubernetes, "v"))
	if err != nil {
		return nil, fmt.Errorf("%s is %q, but %w", oldestKey, settings.OldestKubernetes, err)
	}
	return steps, nil
}

func (b *builder) stepsFrom(oldest string) ([]string, error) {
	exact := strings.Count(oldest, ".") != 1
	if !exact {
		oldest += ".0"
	}
	from, fromErr := addon.ParseVersion(oldest)
	to, toErr := addon.ParseVersion(b.kubernetes())
	switch name := b.config.Board.Cluster.Engine; {
	case name != kubeadm:
		return nil, fmt.Errorf("the %s engine runs only the image's one version of Kubernetes; "+
			"remove the key, and make a release for each minor version", name)
	case fromErr != nil || toErr != nil:
		return nil, errors.Join(fromErr, toErr)
	case b.settings.Programs.Dir != "" && b.settings.Kubernetes == "":
		return nil, errors.New("the version in build.programs.dir is not known; set build.kubernetes")
	case slices.Contains(b.settings.Programs.Omit, "kubelet"):
		return nil, errors.New("each step brings a kubelet; take it out of build.programs.omit")
	case from.Major != to.Major || from.Minor > to.Minor:
		return nil, fmt.Errorf("the image has %s, and Kubernetes is never downgraded; lower it, or raise build.kubernetes", to)
	case from.Minor == to.Minor:
		return nil, nil
	case to.Minor-from.Minor > controlplane.KubeletLag:
		return nil, fmt.Errorf("the image has %s, and kube-proxy and the workers, which follow last, may be only %d minor versions behind; "+
			"upgrade in two releases", to, controlplane.KubeletLag)
	case exact:
		between, err := programs.Steps(oldest, to.String())
		return slices.Concat([]string{oldest}, between, []string{to.String()}), err
	}
	pinned, err := programs.Steps(fmt.Sprint(from.Major, ".", from.Minor-1), to.String())
	if err != nil {
		return nil, fmt.Errorf("this keelson-image pins no such release; name a patch release too: %w", err)
	}
	return append(pinned, to.String()), nil
}

// addSteps follows addPrograms. It carries each older kubelet and, for a control
// plane, the kubeadm of each step. It returns the images of those, by version.
func (b *builder) addSteps(ctx context.Context, n needs) (map[string][]string, error) {
	steps, err := b.steps()
	if err != nil || len(steps) == 0 {
		return nil, b.tolerate(err)
	}
	own := steps[len(steps)-1]
	b.parts.programs[stepPath(own, "kubelet")] = b.parts.programs[kubeletPath]
	b.parts.programs[kubeletPath] = tree.Node{Mode: 0o755, Text: kubeletLauncher(own)}
	images := map[string][]string{}
	for i, version := range steps[:len(steps)-1] {
		err := b.addStepProgram(ctx, version, "kubelet")
		// A device that is at the oldest has its static pods already.
		if repositories := staticPodRepositories(n.images); err == nil && i > 0 && len(repositories) > 0 {
			images[version], err = b.addControlPlaneStep(ctx, version, repositories)
		}
		if err != nil {
			return nil, fmt.Errorf("carry Kubernetes %s, for %s: %w", version, oldestKey, err)
		}
	}
	return images, nil
}

func (n needs) with(images map[string][]string) needs {
	n.images = union(append(slices.Collect(maps.Values(images)), n.images)...)
	return n
}

func stepPath(version, program string) string {
	return path.Join(controlplane.StepsDir, version, program)
}

// staticPodRepositories says where the board takes each program's image from. A worker has none.
func staticPodRepositories(images []string) map[string]string {
	repositories := map[string]string{}
	for _, image := range images {
		if repository, _ := addon.SplitImage(image); path.Base(repository) == "kube-apiserver" {
			for _, program := range staticPodPrograms() {
				repositories[program] = path.Join(path.Dir(repository), program)
			}
		}
	}
	return repositories
}

func (b *builder) addControlPlaneStep(ctx context.Context, version string, repositories map[string]string) ([]string, error) {
	if err := b.addStepProgram(ctx, version, kubeadm); err != nil {
		return nil, err
	}
	local, err := b.stepPrograms(ctx, version, runtime.GOARCH, kubeadm)
	if err != nil {
		return nil, err
	}
	named, err := osimage.ControlPlaneImages(ctx, local[kubeadm])
	var images []string
	for _, program := range staticPodPrograms() {
		_, tag := addon.SplitImage(named[program])
		images = append(images, repositories[program]+":"+tag)
	}
	return images, err
}

func (b *builder) addStepProgram(ctx context.Context, version, name string) error {
	paths, err := b.stepPrograms(ctx, version, b.settings.Arch, name)
	if err == nil {
		err = b.checkArch(paths[name])
	}
	if err != nil {
		return err
	}
	dest := stepPath(version, name)
	b.parts.programs.Program(dest, paths[name])
	return b.recordFile(ctx, lockfile.Input{Kind: lockfile.Program, Name: b.inputName(dest), Version: version}, paths[name])
}

// inputName tells a step's program from the image's own.
func (b *builder) inputName(dest string) string {
	if dir, version := path.Split(path.Dir(dest)); path.Clean(dir) == controlplane.StepsDir && version != b.kubernetes() {
		return path.Base(dest) + "-" + version
	}
	return path.Base(dest)
}

func (b *builder) stepPrograms(ctx context.Context, version, arch string, names ...string) (programs.Paths, error) {
	return b.olderPrograms(ctx, b.stepOptions(version, arch), names...)
}

// stepOptions prefers a folder named after the version, inside the user's own folder of programs.
func (b *builder) stepOptions(version, arch string) programs.Options {
	options, own := programs.Options{Kubernetes: version, Arch: arch}, cmp.Or(b.settings.Programs.Dir, os.Getenv("KEELSON_PROGRAMS_DIR"))
	if own != "" && arch == b.settings.Arch && exists(filepath.Join(own, version)) {
		options.Dir = filepath.Join(own, version)
	}
	return options
}

func (b *builder) olderPrograms(
	ctx context.Context, options programs.Options, names ...string,
) (programs.Paths, error) {
	store, err := programs.NewStore(b.cache, options)
	if err != nil {
		return nil, err
	}
	if options.Dir == "" && store.Version(kubeadm) == "" {
		return nil, fmt.Errorf("KEELSON_PROGRAMS_DIR holds another version; give it a folder %s, or unset it",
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
`, controlplane.TriedKubeletFile, controlplane.ReachedKubeletFile, controlplane.StepsDir, stepPath(own, "kubelet"))
}
