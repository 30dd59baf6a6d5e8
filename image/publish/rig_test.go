package publish

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func key(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func public(seed byte) []ed25519.PublicKey {
	return []ed25519.PublicKey{key(seed).Public().(ed25519.PublicKey)}
}

// desk is a publisher with key 1, whose gate is forced.
type desk struct {
	*testing.T
	Publisher
}

func newDesk(t *testing.T, address string) *desk {
	location, err := channel.ParseLocation(address)
	must(t, err)
	return &desk{t, Publisher{
		Location: location, Name: "stable", Keys: []ed25519.PrivateKey{key(1)}, Gate: Gate{Force: true},
		Now: time.Now, Note: func(string) {},
	}}
}

func (d *desk) ok(c channel.Channel, err error) channel.Channel {
	d.Helper()
	must(d.T, err)
	return c
}

// refuses also checks that the channel stays as it was.
func (d *desk) refuses(want string, command func() (channel.Channel, error)) {
	d.Helper()
	before, _ := fetch(d.Context(), d.Location, d.Name)
	if _, err := command(); err == nil || !strings.Contains(err.Error(), want) {
		d.Errorf("got the error %v, want one with %q", err, want)
	}
	if after, _ := fetch(d.Context(), d.Location, d.Name); !bytes.Equal(before, after) {
		d.Errorf("the channel has changed to %s", after)
	}
}

func (d *desk) add(to []channel.Cohort, files ...string) func() (channel.Channel, error) {
	return func() (channel.Channel, error) { return d.Add(d.Context(), files, to) }
}

func (d *desk) widen(which Selector, to []channel.Cohort) func() (channel.Channel, error) {
	return func() (channel.Channel, error) { return d.Widen(d.Context(), which, to) }
}

func (d *desk) refresh() (channel.Channel, error) { return d.Refresh(d.Context()) }

// wantRows compares the rows of the table that `publish show` prints.
func (d *desk) wantRows(want ...string) {
	d.Helper()
	var out strings.Builder
	must(d.T, List(d.ok(Read(d.Context(), d.Location, d.Name, nil)), d.Location).Print(&out, d.Now()))
	var got []string
	for line := range strings.Lines(out.String()) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if strings.Join(got[2:], "\n") != strings.Join(want, "\n") {
		d.Errorf("got\n%swant\n%s", &out, strings.Join(want, "\n"))
	}
}

func percent(n int) []channel.Cohort { return []channel.Cohort{{Percent: n}} }

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "file"))
	must(t, err)
	must(t, errors.Join(write(out), out.Close()))
	return out.Name()
}

// release returns the file of one for the board "box".
func release(t *testing.T, version string, edits ...func(*artifact.Recipe)) string {
	recipe := artifact.Recipe{
		Release: upgrade.Release{Board: "box", Arch: "amd64", Version: version, Built: time.Unix(1e9, 0)},
		Root:    strings.NewReader(strings.Repeat("root of "+version, 1000)), Keys: []ed25519.PrivateKey{key(1)},
	}
	for _, edit := range edits {
		edit(&recipe)
	}
	return written(t, recipe.Write)
}

// bundle returns the file of one of the app "shop".
func bundle(t *testing.T, version string, edits ...func(*appbundle.Recipe)) string {
	folder, layer := "kind: ConfigMap", strings.Repeat("layer", 1000)
	identify := func(text string) appbundle.Blob { return appbundle.Identify([]byte(text)) }
	contents := map[appbundle.Blob]string{identify(folder): folder, identify(layer): layer}
	recipe := appbundle.Recipe{
		Key: key(9),
		Open: func(b appbundle.Blob) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(contents[b])), nil
		},
		Manifest: appbundle.Manifest{
			Name: "shop", Version: version, Board: "box", Arch: "amd64",
			Files:  map[string]appbundle.Blob{"a.yaml": identify(folder)},
			Images: []appbundle.Image{{Name: "example.com/shop:1", Blobs: []appbundle.Blob{identify(layer)}}},
		},
	}
	for _, edit := range edits {
		edit(&recipe)
	}
	return written(t, recipe.Write)
}
