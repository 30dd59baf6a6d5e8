// Package charts renders a Helm chart at build time into a folder for the
// manifests plugin, so that the device needs no Helm.
package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// validName is what both a component and a Helm release may be called.
var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$`)

// Options says what to render.
type Options struct {
	// Helm is the program.
	Helm string
	// Chart is a folder or a packaged chart on this machine, dependencies included.
	Chart string
	// Name is the release's, the folder's and so the component's.
	Name string
	// Namespace is made if need be. Empty means Name.
	Namespace string
	// Values are YAML files, of which later ones win.
	Values []string
	// Kubernetes is the device's version, such as 1.34.3.
	Kubernetes string
	// APIVersions are those that other components bring, for a chart that asks.
	APIVersions []string
	// Component is a file that becomes the folder's component.toml. It is optional.
	Component string
	// Note, if set, is told of each hook that is dropped.
	Note func(line string)
}

// Render writes the new folder Name in manifestsDir, whole or not at all. The
// same inputs give the same bytes.
func Render(ctx context.Context, opts Options, manifestsDir string) error {
	opts.Namespace = cmp.Or(opts.Namespace, opts.Name)
	files, err := renderFiles(ctx, opts)
	if err == nil {
		err = writeFolder(filepath.Join(manifestsDir, opts.Name), files)
	}
	if err != nil {
		return fmt.Errorf("chart %s: %w", opts.Chart, err)
	}
	return nil
}

func renderFiles(ctx context.Context, opts Options) (map[string][]byte, error) {
	switch {
	case !validName.MatchString(opts.Name):
		return nil, fmt.Errorf("%q cannot name it; use at most 53 lower-case letters, digits and dashes", opts.Name)
	case opts.Kubernetes == "":
		return nil, errors.New("no Kubernetes version is given to render it for")
	}
	objects, err := renderTwice(ctx, opts)
	if err != nil {
		return nil, err
	}
	const file = "chart.yaml"
	text, err := manifest.Marshal(objects...)
	if err != nil {
		return nil, err
	}
	// Whatever the device would refuse is refused now.
	if _, err := manifest.Parse(file, text); err != nil {
		return nil, fmt.Errorf("a device would refuse what it renders: %w", err)
	}
	files := map[string][]byte{file: text}
	if opts.Component != "" {
		files["component.toml"], err = os.ReadFile(opts.Component)
	}
	return files, err
}

func renderTwice(ctx context.Context, opts Options) ([]sdk.Object, error) {
	first, dropped, err := renderOnce(ctx, opts)
	if err != nil {
		return nil, err
	}
	// In another second, so that a timestamp differs every time and not by luck.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	second, _, err := renderOnce(ctx, opts)
	if err != nil {
		return nil, err
	}
	if err := compare(first, second); err != nil {
		return nil, err
	}
	if opts.Note != nil {
		for _, line := range dropped {
			opts.Note(fmt.Sprintf("chart %s: dropped %s", opts.Name, line))
		}
	}
	return first, nil
}

func renderOnce(ctx context.Context, opts Options) (objects []sdk.Object, dropped []string, err error) {
	output, err := template(ctx, opts)
	if err != nil {
		return nil, nil, err
	}
	r := release{namespace: opts.Namespace}
	if err := r.read(output); err != nil {
		return nil, nil, err
	}
	if len(r.ordinary)+len(r.prerequisites)+len(r.pre)+len(r.post) == 0 {
		return nil, nil, errors.New("it renders no object; check its values")
	}
	return r.arrange(), r.dropped, nil
}

func writeFolder(dir string, files map[string][]byte) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s exists already; remove it, or choose another name", dir)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(dir), ".chart-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	for name, content := range files {
		file := filepath.Join(staging, name)
		if err := errors.Join(os.WriteFile(file, content, 0o644), os.Chmod(file, 0o644)); err != nil {
			return err
		}
	}
	if err := os.Chmod(staging, 0o755); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}
