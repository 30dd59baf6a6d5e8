// Package debian makes a Debian root in two steps, so that it can be repeated:
// Resolve names every package file by digest, and Install uses only those.
package debian

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/image/internal/run"
)

// Suite is the Debian release.
const Suite = "trixie"

// Request says what a root contains.
type Request struct {
	Arch string
	// Packages come on top of Debian's essential ones.
	Packages []string
	// Disabled are services that must not start at boot, although their packages enable them.
	Disabled []string
	// Mirror is a URL or a line of sources.list. Empty means mmdebstrap's default.
	Mirror string
	// Setup and Customize are shell scripts that get the root as $1, before any
	// package is there and after all are.
	Setup, Customize string
}

// Package is one .deb file.
type Package struct {
	Name, Version string
	URL           string
	SHA256        string

	mirror string
}

func (r Request) wanted() []string { return slices.Compact(slices.Sorted(slices.Values(r.Packages))) }

func mmdebstrap(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "mmdebstrap", args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it removes its scratch folder
	return cmd
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func explain(doing string, cmd *exec.Cmd, wayOut string) error {
	if err := run.Quiet(cmd); err != nil {
		return fmt.Errorf("%s (%s): %w", doing, wayOut, err)
	}
	return nil
}
