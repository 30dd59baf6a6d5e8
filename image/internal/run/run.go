// Package run runs outside programs and reports their failures usefully.
package run

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// tailLines is how much of a failed program's output an error quotes.
const tailLines = 25

// Output runs cmd and returns its standard output. The error quotes the end
// of what the program printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	name := filepath.Base(cmd.Args[0])
	switch {
	case err == nil:
		return stdout.String(), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%s is not on PATH; `sudo make deps` installs what the lab needs: %w", name, err)
	default:
		return stdout.String(), fmt.Errorf("%s: %w\n%s", name, err, Tail(stdout.String()+stderr.String()))
	}
}

// Quiet is Output for a program whose output matters only if it fails.
func Quiet(cmd *exec.Cmd) error {
	_, err := Output(cmd)
	return err
}

// Tail returns the last lines of text.
func Tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
