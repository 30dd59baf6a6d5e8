package gather

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/services/images/archive"
)

var archiveName = regexp.MustCompile(`(?i)^[^.].*\.(tar(\.\w+)?|tgz|tzst|oci)$`)

// archives are the local sources, the one that wins a name first.
type archives struct{ all []*archive.Archive }

func scanArchives(ctx context.Context, paths []string, platform ocispec.Platform) (*archives, error) {
	local := &archives{}
	for _, path := range paths {
		files, err := archivesAt(path)
		if err != nil {
			return nil, fmt.Errorf("read the image archives: %w", err)
		}
		for _, file := range files {
			scanned, err := archive.Scan(ctx, file, platforms.OnlyStrict(platform), func(int) {})
			if err != nil {
				return nil, fmt.Errorf("%s cannot be read as an image archive; replace or remove it: %w", file, err)
			}
			local.all = append(local.all, scanned)
		}
	}
	slices.Reverse(local.all)
	return local, nil
}

func archivesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() || isLayout(path) {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		if isLayout(file) || (archiveName.MatchString(entry.Name()) && !isChecksum(entry.Name())) {
			files = append(files, file)
		}
	}
	return files, err
}

func isChecksum(name string) bool {
	return slices.Contains([]string{".sha256", ".sha256sum", ".sha512", ".md5", ".sig", ".asc"}, filepath.Ext(name))
}

func isLayout(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ocispec.ImageIndexFile))
	return err == nil
}

// find prefers the pinned image under any name. One that has the name and
// another digest is an error, for a registry's must not silently replace it.
func (a *archives) find(name string, pin digest.Digest) (found, bool, error) {
	var mismatch error
	for _, from := range a.all {
		for _, image := range from.Images {
			named := slices.Contains(image.Names, name)
			if pinned, ok := image.At(pin); ok {
				return found{Image: pinned, name: name, from: from}, true, nil
			} else if named && pin == "" {
				return found{Image: image, name: name, from: from}, true, nil
			} else if named && mismatch == nil {
				mismatch = wrongDigest(from.Path, name, image.Target().Digest, pin)
			}
		}
	}
	return found{}, false, mismatch
}

func wrongDigest(path, name string, got, want digest.Digest) error {
	wayOut := "if that is intended, run keelson-image lock"
	if strings.Contains(name, "@") {
		wayOut = "save it again in a way that keeps digests, such as skopeo copy --preserve-digests"
	}
	return fmt.Errorf("%s has it with digest %s, but it is pinned to %s; %s", path, got, want, wayOut)
}

// foreign returns an archive that has the image for other platforms only.
func (a *archives) foreign(name string) string {
	for _, from := range a.all {
		if slices.Contains(from.Foreign, name) {
			return from.Path
		}
	}
	return ""
}

// builtLocally returns the name that Podman and Buildah give an image that was
// built under this one's short name, if an archive has it. The kubelet takes
// the same short name for Docker Hub's.
func (a *archives) builtLocally(name string) string {
	short, onHub := strings.CutPrefix(name, "docker.io/")
	own := "localhost/" + strings.TrimPrefix(short, "library/")
	if _, ok, _ := a.find(own, ""); !onHub || !ok {
		return ""
	}
	return own
}

// Missing returns those of the normalised names that none of the archives carries.
func Missing(ctx context.Context, platform string, archives, names []string) ([]string, error) {
	parsed, err := platforms.Parse(platform)
	if err != nil {
		return nil, err
	}
	local, err := scanArchives(ctx, archives, parsed)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, pin, _ := strings.Cut(name, "@")
		_, ok, _ := local.find(name, digest.Digest(pin))
		return ok
	}), nil
}
