package debian

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/cache"
)

const listFile = "uris"

// Resolve asks the mirror which files the request comes to today. apt checks
// the archive's signature, which vouches for the digests.
func Resolve(ctx context.Context, c *cache.Cache, r Request) ([]Package, error) {
	dir, err := os.MkdirTemp("", "keelson-debian-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := c.Step("choosing Debian's packages", func() error { return r.writeList(ctx, dir) }); err != nil {
		return nil, err
	}
	return readList(dir)
}

// ResolveOnce is Resolve, but keeps to its first answer while the cache has it.
func ResolveOnce(ctx context.Context, c *cache.Cache, r Request) ([]Package, error) {
	dir, err := c.Get(ctx, cache.Entry{
		Key:       cache.Key("debian/list", append(r.wanted(), Suite, r.Arch, r.Mirror)...),
		Doing:     "choosing Debian's packages",
		Downloads: "the list of Debian's packages",
		Fill:      r.writeList,
	})
	if err != nil {
		return nil, err
	}
	return readList(dir)
}

func (r Request) writeList(ctx context.Context, dir string) error {
	hook := `APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq --print-uris -o Acquire::ForceHash=SHA256 install '?essential'`
	for _, name := range r.wanted() {
		hook += " " + quote(name)
	}
	// Nothing is installed: the run is only for an apt that knows the archive.
	args := []string{
		"--mode=chrootless", "--skip=check/chrootless", "--variant=extract", "--format=null", "--architectures=" + r.Arch,
		"--extract-hook=" + hook + " >" + quote(filepath.Join(dir, listFile)), Suite, os.DevNull,
	}
	if r.Mirror != "" {
		args = append(args, r.Mirror)
	}
	return explain("choose Debian's packages", mmdebstrap(ctx, args...),
		"check build.os.packages, build.os.mirror and the network")
}

func readList(dir string) ([]Package, error) {
	text, err := os.ReadFile(filepath.Join(dir, listFile))
	if err != nil {
		return nil, err
	}
	return parseList(string(text))
}

var listLine = regexp.MustCompile(`^'([^']+)' ([^_ ]+)_([^_ ]+)_\S+\.deb \d+ SHA256:([0-9a-f]{64})\s*$`)

func parseList(text string) ([]Package, error) {
	var packages []Package
	for line := range strings.Lines(text) {
		match := listLine.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("apt named a package without a SHA-256 digest: %s", strings.TrimSpace(line))
		}
		version, err := url.PathUnescape(match[3])
		if err != nil {
			return nil, fmt.Errorf("read the version of %s: %w", match[2], err)
		}
		source, err := url.Parse(match[1])
		if err != nil {
			return nil, fmt.Errorf("apt gave %s an address that is not a URL", match[2])
		}
		source.User = nil // the address goes into the lock file and the image
		packages = append(packages, Package{Name: match[2], Version: version, URL: source.String(), SHA256: match[4]})
	}
	slices.SortFunc(packages, func(a, b Package) int { return cmp.Compare(a.Name, b.Name) })
	return packages, nil
}
