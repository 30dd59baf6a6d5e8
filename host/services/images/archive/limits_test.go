package archive_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/platforms"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func scanBytes(t *testing.T, content []byte) (*archive.Archive, error) {
	path := filepath.Join(t.TempDir(), "a.tar")
	imagetest.WriteFile(t, path, content)
	return archive.Scan(t.Context(), path, platforms.Default(), func(int) {})
}

func many(count int, content []byte) []imagetest.File {
	files := make([]imagetest.File, count)
	for i := range files {
		files[i] = imagetest.File{Name: fmt.Sprint(i), Content: content}
	}
	return files
}

// fanOut is a few kilobytes of indexes with a billion ways through them.
func fanOut() []imagetest.File {
	var layout imagetest.Layout
	entry := layout.Index("")
	for range 30 {
		entry = layout.Index("", entry, entry)
	}
	return layout.Files(entry)
}

func TestAnArchivePastALimitIsRefused(t *testing.T) {
	var huge bytes.Buffer
	if err := tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "layer", Size: 1 << 40}); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{
		"files":     imagetest.Tar(many(100_001, nil)...),
		"a name":    imagetest.Tar(imagetest.File{Name: strings.Repeat("a", 300)}),
		"size":      imagetest.Gzip(huge.Bytes()),
		"documents": imagetest.Zstd(imagetest.Tar(many(20_000, []byte("{}"))...)),
		"indexes":   imagetest.Tar(fanOut()...),
		"window":    []byte("\x28\xb5\x2f\xfd\x00\x98\x01\x00\x00"), // an empty frame that asks for 512 MiB
	} {
		if _, err := scanBytes(t, content); !archive.IsDamage(err) || !strings.Contains(err.Error(), "the limit of") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzScan varies the documents, since the tar and compression readers are not ours.
func FuzzScan(f *testing.F) {
	sound := imagetest.OCI(imagetest.New("app:1"))
	f.Add(sound[len(sound)-2].Content,
		[]byte(`[{"Config": "config.json", "RepoTags": ["a:1"], "Layers": ["config.json"]}]`),
		[]byte(`{"rootfs": {"diff_ids": [""]}}`))
	f.Fuzz(func(t *testing.T, index, manifest, config []byte) {
		for _, files := range [][]imagetest.File{
			append(slices.Clone(sound), imagetest.File{Name: "index.json", Content: index}),
			{{Name: "manifest.json", Content: manifest}, {Name: "config.json", Content: config}},
		} {
			if _, err := scanBytes(t, imagetest.Tar(files...)); err != nil && !archive.IsDamage(err) {
				t.Errorf("the content is not blamed: %v", err)
			}
		}
	})
}
