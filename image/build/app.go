package build

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// AppOptions says which of a board's add-ons to pack, and how.
type AppOptions struct {
	Name, Version string
	KeyFile, Out  string
	// From are bundles and releases whose layers the devices have.
	From []string
	// Disks has the file of each machine's disk, by the name of the image that is to contain it.
	Disks map[string]string
}

// PackedApp describes a bundle that has been written.
type PackedApp struct {
	// Size is the file's, and Omitted that of the blobs which it leaves out.
	Size, Omitted int64
}

// App writes the bundle of one of a board's add-ons, whole or not at all. It checks the board as [Image] does, and
// keeps to the images' pins where the lock file has them.
func App(ctx context.Context, c *cache.Cache, opts Options, app AppOptions) (_ PackedApp, err error) {
	defer func() { err = explainFull(err, c, app.Out) }()
	b, lock, err := start(c, opts)
	if err != nil {
		return PackedApp{}, err
	}
	defer b.Close()
	inputs := slices.AppendSeq(append([]string{app.KeyFile, opts.Config}, app.From...), maps.Values(app.Disks))
	if output.IsAmong(app.Out, inputs) {
		return PackedApp{}, fmt.Errorf("%s is an input; give --out another name", app.Out)
	}
	recipe := appbundle.Recipe{Manifest: appbundle.Manifest{
		Name: app.Name, Version: app.Version, Board: b.Settings.Name, Arch: b.Settings.Arch,
	}}
	var grant appbundle.Grant
	var keyErr, baseErr error
	recipe.Key, grant, keyErr = b.signer(app)
	recipe.Base, recipe.Omit, baseErr = readBases(app.From, recipe.Manifest)
	if err := errors.Join(appbundle.CheckVersion(app.Version), keyErr, baseErr); err != nil {
		return PackedApp{}, err
	}
	file, err := output.Create(app.Out)
	if err != nil {
		return PackedApp{}, err
	}
	defer file.Discard()
	if err := b.validate(ctx, opts); err != nil {
		return PackedApp{}, err
	}
	components, err := b.appComponents(app.Name, grant)
	if err != nil {
		return PackedApp{}, err
	}
	layout, folder := filepath.Join(b.Scratch, "images"), filepath.Join(b.surveyRoot(), sdk.ManifestsDir, app.Name)
	gathering := b.GatherOptions()
	gathering.Pins = b.imagePins(lock)
	if recipe.Manifest.Images, err = b.appImages(ctx, components, app.Disks, gathering, layout); err != nil {
		return PackedApp{}, err
	}
	if recipe.Manifest.Files, err = appbundle.ReadFolder(os.DirFS(folder)); err != nil {
		return PackedApp{}, err
	}
	recipe.Open = openBlob(ctx, recipe.Manifest.Files, folder, layout)
	return writeApp(recipe, file, b.appMode(app.Name))
}

// signer refuses a key with which no device of the board would take the app.
func (b *Builder) signer(app AppOptions) (ed25519.PrivateKey, appbundle.Grant, error) {
	private, readErr := artifact.ReadPrivateKey(app.KeyFile)
	keys, keysErr := b.appKeys()
	if err := errors.Join(readErr, keysErr); err != nil {
		return nil, appbundle.Grant{}, err
	}
	key, err := keys.For(app.Name, private)
	if err != nil {
		return nil, appbundle.Grant{}, fmt.Errorf("no device would take %s signed with %s: %w", app.Name, app.KeyFile, err)
	}
	return private, key.Grant, nil
}

// appComponents returns an add-on's stages, as the manifests plugin has described them.
func (b *Builder) appComponents(name string, grant appbundle.Grant) ([]sdk.Component, error) {
	var components []sdk.Component
	for _, c := range b.snapshot.Plugins[manifestsPlugin].Components {
		if c.Scope == sdk.ClusterScope && b.folderOf(c.Name) == name {
			components = append(components, c)
		}
	}
	if len(components) == 0 {
		return nil, fmt.Errorf("the board has no add-on %s with manifests of its own; "+
			"name one from build.addons, build.charts or build.kustomizations that belongs to no plugin", name)
	}
	if err := grant.Check(name, components); err != nil {
		return nil, fmt.Errorf("no device would take %s, since %w", name, err)
	}
	return components, nil
}

// appMode keeps a bundle as private as the most private of the add-on's files.
func (b *Builder) appMode(name string) os.FileMode {
	for _, node := range b.Parts.Board.Below(path.Join(sdk.ManifestsDir, name)) {
		if node.Mode&0o004 == 0 {
			return 0o600
		}
	}
	return 0o644
}

func openBlob(
	ctx context.Context, files map[string]appbundle.Blob, folder, layout string,
) func(appbundle.Blob) (io.ReadCloser, error) {
	return func(blob appbundle.Blob) (io.ReadCloser, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for name, file := range files {
			if file == blob {
				return os.Open(filepath.Join(folder, name))
			}
		}
		return os.Open(filepath.Join(layout, appbundle.BlobsDir, blob.SHA256))
	}
}

func writeApp(recipe appbundle.Recipe, file *output.File, mode os.FileMode) (packed PackedApp, err error) {
	if err := recipe.Write(file); err != nil {
		return packed, err
	}
	for _, blob := range recipe.Manifest.Blobs() {
		if slices.Contains(recipe.Omit, blob.SHA256) {
			packed.Omitted += blob.Size
		}
	}
	if packed.Size, err = file.Seek(0, io.SeekCurrent); err != nil {
		return packed, err
	}
	return packed, file.Commit(mode)
}
