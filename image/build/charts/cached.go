package charts

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// RenderOnce is [Render] into the cache, and returns the chart's folder there.
// A large chart takes longer to render than all else in a validation.
func RenderOnce(ctx context.Context, c *cache.Cache, opts Options) (string, error) {
	key, err := keyOf(ctx, c, opts)
	if err != nil {
		return "", fmt.Errorf("chart %s: %w", opts.Chart, err)
	}
	const notesFile = ".notes"
	dir, err := c.Get(ctx, cache.Entry{Key: key, Fill: func(ctx context.Context, dir string) error {
		// Other users may not enter, since values may contain secrets.
		if err := os.Chmod(dir, 0o700); err != nil {
			return err
		}
		var notes strings.Builder
		noting := opts
		noting.Note = func(line string) { notes.WriteString(line + "\n") }
		if err := Render(ctx, noting, dir); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, notesFile), []byte(notes.String()), 0o600)
	}})
	if err != nil {
		return "", err
	}
	notes, err := os.ReadFile(filepath.Join(dir, notesFile))
	for line := range strings.Lines(string(notes)) {
		if opts.Note != nil {
			opts.Note(strings.TrimSuffix(line, "\n"))
		}
	}
	return filepath.Join(dir, opts.Name), err
}

// keyOf counts this program among the inputs, since it rearranges what helm renders.
func keyOf(ctx context.Context, c *cache.Cache, opts Options) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	files := tree.Tree{}
	for i, source := range slices.Concat([]string{self, opts.Helm, opts.Chart, opts.Component}, opts.Values) {
		if source == "" {
			continue
		}
		if err := addThroughLinks(files, fmt.Sprint("/", i), source, 0); err != nil {
			return "", err
		}
	}
	digest, err := files.Digest(ctx, c)
	// An entry is private to its user, and the cache may be shared with root.
	inputs := []string{digest, fmt.Sprint(os.Geteuid()), opts.Name, opts.Namespace, opts.Kubernetes}
	return cache.Key("charts/render", append(inputs, opts.APIVersions...)...), err
}

// addThroughLinks follows links as helm does. One that dangles is helm's to report.
func addThroughLinks(files tree.Tree, dest, source string, depth int) error {
	const deepest = 8
	if depth > deepest {
		return fmt.Errorf("%s is behind more than %d links; look for one that loops", source, deepest)
	}
	if err := files.Copy(dest, source); err != nil {
		return err
	}
	for name, node := range files.Below(dest) {
		link := filepath.Join(source, strings.TrimPrefix(name, dest))
		if _, err := os.Stat(link); err != nil || node.Mode.Type() != fs.ModeSymlink {
			continue
		}
		if err := addThroughLinks(files, name, link, depth+1); err != nil {
			return err
		}
	}
	return nil
}
