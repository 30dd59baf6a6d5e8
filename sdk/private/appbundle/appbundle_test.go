package appbundle

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func newRecipe() (Recipe, Keys) {
	contents := map[Blob]string{}
	blob := func(text string) Blob {
		contents[Identify([]byte(text))] = text
		return Identify([]byte(text))
	}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public, _ := key.Public().(ed25519.PublicKey)
	return Recipe{
		Key: key, Open: func(b Blob) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(contents[b])), nil },
		Manifest: Manifest{
			Name: "shop", Version: "1.1", Board: "till", Arch: "amd64",
			Files:  map[string]Blob{"a.yaml": blob("a"), "deep/same.yaml": blob("a"), "empty": blob("")},
			Images: []Image{{Name: "example.com/shop:1", Blobs: []Blob{blob("{}"), blob(strings.Repeat("layer", 300))}}},
		},
	}, Keys{{Name: "acme", Public: public, Apps: []string{"shop"}}}
}

func written(t *testing.T, r Recipe) ([]byte, Head) {
	t.Helper()
	var file bytes.Buffer
	err := r.Write(&file)
	head, readErr := ReadHead(bytes.NewReader(file.Bytes()))
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return file.Bytes(), head
}

func TestLeavingBlobsOutKeepsTheVersion(t *testing.T) {
	r, keys := newRecipe()
	whole, head := written(t, r)
	layer := r.Manifest.Images[0].Blobs[1]
	at := head.Extents[layer]
	if head.FileSize != int64(len(whole)) || Identify(whole[at.Offset:][:at.Size]) != layer {
		t.Errorf("a file of %d bytes has the head %+v", len(whole), head)
	}
	r.Omit = []string{layer.SHA256}
	small, lesser := written(t, r)
	_, err := keys.Verify(lesser)
	if _, carried := lesser.Extents[layer]; carried || err != nil || lesser.FileSize != int64(len(small)) ||
		!bytes.Equal(head.Signed, lesser.Signed) {
		t.Errorf("got %+v, %v", lesser, err)
	}
}

func TestNoChangedOrCutHeadPassesAsAnother(t *testing.T) {
	r, keys := newRecipe()
	file, good := written(t, r)
	for at := range good.Extents[r.Manifest.Files["a.yaml"]].Offset - blockSize {
		changed := bytes.Clone(file)
		changed[at] ^= 1
		for _, bad := range [][]byte{changed, file[:at]} {
			head, err := ReadHead(bytes.NewReader(bad))
			if err != nil && !errors.Is(err, ErrNotBundle) {
				t.Fatalf("at %d: %v", at, err)
			}
			if _, refusal := keys.Verify(head); err == nil && refusal == nil && !bytes.Equal(head.Signed, good.Signed) {
				t.Fatalf("at %d: another manifest has passed", at)
			}
		}
	}
}

func TestNothingInAManifestLeadsOutOfTheStore(t *testing.T) {
	for name, edit := range map[string]func(*Manifest){
		"a path upwards":      func(m *Manifest) { m.Files["../x"] = m.Files["empty"] },
		"an absolute path":    func(m *Manifest) { m.Files["/etc/x"] = m.Files["empty"] },
		"a file as a folder":  func(m *Manifest) { m.Files["a.yaml/x"] = m.Files["empty"] },
		"a path too deep":     func(m *Manifest) { m.Files[strings.Repeat("a/", 9)+"x"] = m.Files["empty"] },
		"a name too long":     func(m *Manifest) { m.Files[strings.Repeat("a", 256)] = m.Files["empty"] },
		"a name with a zero":  func(m *Manifest) { m.Files["a\x00"] = m.Files["empty"] },
		"a path as checksum":  func(m *Manifest) { m.Images[0].Blobs[0].SHA256 = "../../x" },
		"a path as its name":  func(m *Manifest) { m.Name = "../x" },
		"a negative size":     func(m *Manifest) { m.Images[0].Blobs[0].Size = -1 },
		"an image of nothing": func(m *Manifest) { m.Images[0].Blobs = nil },
	} {
		r, _ := newRecipe()
		edit(&r.Manifest)
		if text, _ := r.Manifest.Encode(); len(text) == 0 {
			t.Fatalf("%s: it was not encoded", name)
		} else if _, err := ParseManifest(text); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestAHeaderIsOneBlockForADiskOfAnySize(t *testing.T) {
	var file bytes.Buffer
	if err := addHeader(tar.NewWriter(&file), blobPrefix+Identify(nil).SHA256, maxBlob); err != nil ||
		file.Len() != blockSize {
		t.Errorf("it has %d bytes: %v", file.Len(), err)
	}
}

func TestFullNameAgreesWithContainerd(t *testing.T) {
	digest := "@sha256:" + Identify(nil).SHA256
	for _, repository := range strings.Fields(`a a/b a/b/c docker.io/a docker.io/a/b index.docker.io/a localhost
		localhost/a host:5000/a example.com/a example.com example.com:443/a/b`) {
		for _, version := range []string{"", ":1.2", digest, ":1.2" + digest} {
			want, err := reference.ParseDockerRef(repository + version)
			if got := FullName(repository + version); err != nil || got != want.String() || !validImageName.MatchString(got) {
				t.Errorf("%s%s is %s, and not %v (%v)", repository, version, got, want, err)
			}
		}
	}
}

func TestASignedManifestOfAnotherFormatIsNoApps(t *testing.T) {
	r, _ := newRecipe()
	_, head := written(t, r)
	if _, err := ParseManifest(bytes.Replace(head.Signed, []byte(format), []byte("keelson-release/1"), 1)); err == nil {
		t.Error("it is accepted")
	}
}
