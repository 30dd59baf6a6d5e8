package tree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
)

// Epoch dates whatever must have a plausible time and no real one: 2025-01-01.
const Epoch = 1735689600

// Size adds up the bytes of the tree's regular files.
func (t Tree) Size() (int64, error) {
	var total int64
	for _, node := range t {
		switch {
		case node.Source != "":
			info, err := os.Stat(node.Source)
			if err != nil {
				return 0, err
			}
			total += info.Size()
		case node.Mode.IsRegular():
			total += int64(len(node.Text))
		}
	}
	return total, nil
}

// FileDigester hashes the content of a file on this machine.
type FileDigester interface {
	FileDigest(ctx context.Context, file string) (string, error)
}

// Digest hashes the tree's paths, modes and content. Where a source file is
// kept, and when it was changed, make no difference.
func (t Tree) Digest(ctx context.Context, files FileDigester) (string, error) {
	hash := sha256.New()
	for _, name := range t.Paths() {
		node, content := t[name], ""
		if node.Source != "" {
			var err error
			if content, err = files.FileDigest(ctx, node.Source); err != nil {
				return "", err
			}
		}
		_, _ = fmt.Fprintf(hash, "%q %o %q %s\n", name, uint32(node.Mode), node.Text, content)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
