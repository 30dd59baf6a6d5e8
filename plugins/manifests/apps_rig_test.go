package manifests_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/manifests"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	storeDir    = sdk.StateDir + "/apps"
	recordsFile = storeDir + "/records.json"
)

// till is a device whose OS image has version 1.0 of the app "shop", and trusts a confined key for it.
type till struct {
	*plugintest.Device
	t      *testing.T
	config string
}

func supplierKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }

func shopFiles(word, spec string) files {
	return files{
		"component.toml": "namespace = 'shop'\n" + spec,
		"shop.yaml": fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop},
  spec: {template: {spec: {containers: [{name: main, image: "example.com/shop:1", args: [%q]}]}}}}`, word),
	}
}

func newTill(t *testing.T, config string) *till {
	d := &till{Device: plugintest.New(t, manifests.New()), t: t, config: config}
	public, _ := supplierKey().Public().(ed25519.PublicKey)
	d.WriteFile(appbundle.KeysFile, d.asJSON(appbundle.Keys{{Name: "acme", Public: public, Apps: []string{"shop"}}}))
	d.WriteFile(upgrade.ReleaseFile, `{"board": "till"}`)
	d.release(shopFiles("one", "version = '1.0'"))
	d.settle()
	return d
}

func (d *till) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *till) asJSON(value any) string {
	text, err := json.Marshal(value)
	d.must(err)
	return string(text)
}

// release puts a version in the OS image.
func (d *till) release(folder files) {
	for name, text := range folder {
		d.WriteFile(dir+"shop/"+name, text)
	}
	d.Describe(d.config)
	d.sync()
}

// sync does what the host would after a change.
func (d *till) sync() {
	d.t.Helper()
	d.Check("app-versions")
	d.Apply("app-store")
	for _, c := range d.Describe(d.config) {
		if c.Scope == sdk.ClusterScope && c.Invalid == "" {
			d.Apply(c.Name)
		}
	}
}

// report has the host say this of every cluster-scoped component, as they are described now.
func (d *till) report(rollout wellknown.Rollout) {
	d.t.Helper()
	rollout.Applier = true
	var capabilities []string
	for _, c := range d.Describe(d.config) {
		capabilities = append(capabilities, c.Provides...)
	}
	for _, capability := range capabilities {
		d.Facts.SetOutput(wellknown.Rollouts, capability, d.asJSON(rollout))
	}
	d.sync()
	for _, capability := range capabilities {
		d.Facts.DeleteOutput(wellknown.Rollouts, capability)
	}
}

func (d *till) settle() { d.report(wellknown.Rollout{Ready: true, ReadyFor: time.Hour}) }

// bundle returns one whose image has this layer. It leaves out the blobs with the content in omit.
func (d *till) bundle(version string, folder files, layer string, omit ...string) []byte {
	contents := map[appbundle.Blob]string{}
	blob := func(text string) appbundle.Blob {
		contents[appbundle.Identify([]byte(text))] = text
		return appbundle.Identify([]byte(text))
	}
	recipe := appbundle.Recipe{
		Key: supplierKey(), Base: "its base",
		Open: func(b appbundle.Blob) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(contents[b])), nil
		},
		Manifest: appbundle.Manifest{
			Name: "shop", Version: version, Board: "till", Arch: runtime.GOARCH, Files: map[string]appbundle.Blob{},
			Images: []appbundle.Image{{Name: "example.com/shop:1", Blobs: []appbundle.Blob{blob(version), blob(layer)}}},
		},
	}
	for name, text := range folder {
		recipe.Manifest.Files[name] = blob(text)
	}
	for _, text := range omit {
		recipe.Omit = append(recipe.Omit, blob(text).SHA256)
	}
	var file bytes.Buffer
	d.must(recipe.Write(&file))
	return file.Bytes()
}

func (d *till) tryInstall(bundle []byte, options ...string) plugintest.Result {
	d.WriteFile("/bundle.app", string(bundle))
	return d.TryRun("", "app", slices.Concat([]string{"install", "/bundle.app", "--detach"}, options)...)
}

func (d *till) install(version string, folder files) {
	d.t.Helper()
	d.must(d.tryInstall(d.bundle(version, folder, "layer")).Err)
	d.sync()
}

// wantWord wants the Deployment in the cluster to be that of a version.
func (d *till) wantWord(want string) {
	d.t.Helper()
	found, err := d.Kube.Get(d.Context, sdk.DeploymentReady("shop", "shop").Object)
	d.must(err)
	if got := manifest.Containers(found)[0].Strings("args")[0]; got != want {
		d.t.Fatalf("the cluster runs %q, and not %q\n%s", got, want, d.Run("app", "list"))
	}
}

func (d *till) wantText(got any, want string) {
	d.t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		d.t.Errorf("got %q, want %q in it", fmt.Sprint(got), want)
	}
}

// state is the store's files and the cluster's objects.
func (d *till) state() string {
	var names []string
	d.must(filepath.WalkDir(d.Path(storeDir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return fmt.Sprint(names, d.Kube.Objects())
}
