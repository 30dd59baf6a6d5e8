// Package kustomize renders a kustomization at build time, as `kustomize build` does, but from local files alone.
package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"keelson.dev/keelson/sdk/manifest"
)

// Rendered is what a kustomization comes to.
type Rendered struct {
	// Manifest has the objects, as a file for the manifests plugin.
	Manifest []byte
	// Inputs maps each file that was read, by its path from the kustomization's folder, to its absolute path.
	Inputs map[string]string
}

// Render builds the kustomization in a folder. It runs no program, so plugins and helmCharts are refused.
func Render(dir string) (Rendered, error) {
	disk := &localFiles{FileSystem: filesys.MakeFsOnDisk(), inputs: map[string]string{}}
	root, err := filesys.ConfirmDir(disk, dir)
	if err != nil {
		return Rendered{}, err
	}
	disk.root = root.String()
	if !slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		return disk.Exists(root.Join(name))
	}) {
		return Rendered{}, fmt.Errorf("%s has no kustomization.yaml; for plain manifests, use build.addons", dir)
	}
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, disk.root)
	if err = cmp.Or(disk.refusal, err); err != nil { // kustomize reports a refused file as a missing one
		return Rendered{}, err
	}
	if resources.Size() == 0 {
		return Rendered{}, errors.New("it renders no object; check its resources")
	}
	text, err := resources.AsYaml()
	if err != nil {
		return Rendered{}, err
	}
	if _, err := manifest.Parse("the rendered manifest", text); err != nil {
		return Rendered{}, fmt.Errorf("a device would refuse what it renders: %w", err)
	}
	return Rendered{Manifest: text, Inputs: disk.inputs}, nil
}

// localFiles notes what kustomize reads, and withholds a file that would send it elsewhere.
type localFiles struct {
	filesys.FileSystem
	root    string
	inputs  map[string]string
	refusal error
}

func (l *localFiles) ReadFile(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	isKustomization := slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
	if err := checkLocal(content, isKustomization); err != nil {
		l.refusal = cmp.Or(l.refusal, fmt.Errorf("%s:%w", path, err))
		return nil, err
	}
	name, err := filepath.Rel(l.root, path)
	l.inputs[name] = path
	return content, err
}
