package archive_test

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func scan(t *testing.T, name string, files []imagetest.File) (found *archive.Archive, bytesRead int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	imagetest.Write(t, path, files)
	found, err := archive.Scan(t.Context(), path, platforms.Default(), func(n int) { bytesRead += n })
	if err != nil {
		t.Fatal(err)
	}
	return found, bytesRead
}

func names(found *archive.Archive) (all []string) {
	for _, image := range found.Images {
		all = append(all, image.Names...)
	}
	return all
}

func readLayer(t *testing.T, from *archive.Archive, layer archive.Layer) []byte {
	t.Helper()
	var body io.Reader
	if from.Format.Compressed() {
		stream, err := archive.OpenStream(from.Path)
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		for member := ""; member != layer.Member; {
			if member, err = stream.Next(); err != nil {
				t.Fatal(err)
			}
		}
		body = stream
	} else {
		file, err := from.OpenLayer(layer)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = file.Close() }()
		body = file
	}
	content, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestEveryFormatLeadsToTheRightBytes(t *testing.T) {
	foreign := imagetest.New("far:1", 9)
	foreign.Architecture = imagetest.Foreign
	images := []imagetest.Image{imagetest.New("busybox:1", 1, 2), foreign, imagetest.New("example.com/app:2", 1, 3)}
	tars := []string{"a.tar", "a.tar.gz", "a.tar.zst"}
	for kind, test := range map[string]struct {
		files []imagetest.File
		names []string
	}{
		"oci":         {imagetest.OCI(images...), append(tars, "folder")},
		"docker":      {imagetest.Docker(bytes.Clone, images...), tars},
		"docker-gzip": {imagetest.Docker(imagetest.Gzip, images...), tars},
	} {
		for _, name := range test.names {
			t.Run(kind+"/"+name, func(t *testing.T) {
				found, _ := scan(t, name, test.files)
				want := []string{"docker.io/library/busybox:1", "example.com/app:2"}
				if got := names(found); !slices.Equal(got, want) {
					t.Fatalf("names = %v, want %v", got, want)
				}
				if want := []string{"docker.io/library/far:1"}; !slices.Equal(found.Foreign, want) {
					t.Errorf("foreign = %v, want %v", found.Foreign, want)
				}
				for _, layer := range slices.Concat(found.Images[0].Layers, found.Images[1].Layers) {
					if got := digest.FromBytes(readLayer(t, found, layer)); got != layer.Descriptor.Digest {
						t.Errorf("%s has digest %s, want %s", layer.Member, got, layer.Descriptor.Digest)
					}
				}
			})
		}
	}
}

func TestAnIndexMayListPlatformsThatAreNotCarried(t *testing.T) {
	var layout, elsewhere imagetest.Layout
	foreign := imagetest.New("", 2)
	foreign.Architecture = imagetest.Foreign
	native := layout.Manifest(imagetest.New("", 1))
	index := layout.Index("app:1", elsewhere.Manifest(foreign), native)
	found, _ := scan(t, "a.tar", layout.Files(index))
	image := found.Images[0]
	if image.Target().Digest != index.Digest || image.Manifest.Descriptor.Digest != native.Digest {
		t.Fatalf("target %s, manifest %s", image.Target().Digest, image.Manifest.Descriptor.Digest)
	}
	if pinned, ok := image.At(native.Digest); !ok || pinned.Target().Digest != native.Digest {
		t.Error("the platform's own digest does not find it")
	}
}

func TestDocumentsAtTheFrontLeaveTheLayersUnread(t *testing.T) {
	files := imagetest.OCI(imagetest.New("app:1", 1, 2))
	slices.Reverse(files)
	found, read := scan(t, "a.tar.zst", files)
	if len(found.Images[0].Layers) != 2 || read > 10<<10 {
		t.Fatalf("found %d layers in %d bytes", len(found.Images[0].Layers), read)
	}
}

func TestNames(t *testing.T) {
	id := digest.FromString("x").String()
	for given, want := range map[string][]string{
		"org/app":                {"docker.io/org/app:latest"},
		"index.docker.io/app:1":  {"docker.io/library/app:1"},
		"localhost:5000/a@" + id: {"localhost:5000/a@" + id},
		"example.com/a:1@" + id:  {"example.com/a@" + id, "example.com/a:1"},
		"1.2":                    nil,
	} {
		found, _ := scan(t, "a.tar", imagetest.OCI(imagetest.New(given, 1)))
		if got := names(found); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", given, got, want)
		}
	}
}

func TestDamageIsExplained(t *testing.T) {
	files := imagetest.OCI(imagetest.New("app:1", 1))
	whole := imagetest.Tar(files...)
	saved := imagetest.Tar(imagetest.Docker(bytes.Clone, imagetest.New("app:1", 1))...)
	for name, test := range map[string]struct {
		content []byte
		want    string
	}{
		"empty":      {nil, "it is empty"},
		"cut tar":    {whole[:len(whole)/2], "ends too early"},
		"cut gzip":   {imagetest.Gzip(whole)[:5000], "ends too early"},
		"cut zstd":   {imagetest.Zstd(whole)[:5000], "ends too early"},
		"xz":         {[]byte("\xfd7zXZ\x00 and so on"), "compressed with xz"},
		"text":       {bytes.Repeat([]byte("text"), 500), "invalid tar header"},
		"other tar":  {imagetest.Tar(imagetest.File{Name: "etc/passwd"}), "no image archive"},
		"no layer":   {imagetest.Tar(files[1:]...), files[0].Name + " is not in it"},
		"bad config": {bytes.Replace(whole, []byte(`"rootfs"`), []byte(`"rootfz"`), 1), "does not match its digest"},
		"bad name":   {imagetest.Tar(imagetest.OCI(imagetest.New("App:1", 1))...), "not an image name"},

		"bad docker config": {bytes.Replace(saved, []byte(`"layers"`), []byte(`"layerz"`), 1), "does not match its digest"},
		"Git LFS pointer":   {[]byte(lfsPointer), "git lfs pull"},
	} {
		path := filepath.Join(t.TempDir(), "a.tar")
		imagetest.WriteFile(t, path, test.content)
		_, err := archive.Scan(t.Context(), path, platforms.Default(), func(int) {})
		if !archive.IsDamage(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n"

func TestAGitLFSPointerInALayoutIsNamed(t *testing.T) {
	files, dir := imagetest.OCI(imagetest.New("app:1", 1)), t.TempDir()
	files[0].Content = []byte(lfsPointer)
	imagetest.Write(t, dir, files)
	_, err := archive.Scan(t.Context(), dir, platforms.Default(), func(int) {})
	if err == nil || !strings.Contains(err.Error(), "git lfs pull") {
		t.Errorf("got %v", err)
	}
}

func TestTheIndexEntrysPlatformCountsOverTheConfigs(t *testing.T) {
	var layout imagetest.Layout
	crossCompiled := imagetest.New("", 1)
	crossCompiled.Architecture = imagetest.Foreign
	labelled, unlabelled := layout.Manifest(crossCompiled), layout.Manifest(crossCompiled)
	labelled.Platform, unlabelled.Platform = new(platforms.DefaultSpec()), nil
	found, _ := scan(t, "a.tar", layout.Files(layout.Index("app:1", labelled), layout.Index("far:1", unlabelled)))
	if got := names(found); !slices.Equal(got, []string{"docker.io/library/app:1"}) {
		t.Errorf("found %v, and %v for other platforms", got, found.Foreign)
	}
}
