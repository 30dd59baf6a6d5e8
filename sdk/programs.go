package sdk

import (
	"context"
	"fmt"
	"strings"
)

// Programs runs the device's programs. Use it in place of os/exec, which the
// test kit can neither see nor fake, and list each in [Requirements.Programs].
//
// Both methods return the standard output, of up to 8 MiB. A program that fails
// gives an [*ExitError] as well, and one that the image lacks [ErrNotFound]. It
// is killed with its children when the call ends, so a daemon belongs in [Services].
type Programs interface {
	// Run runs a program that changes something. It is a write: refused in a
	// Check, and not to be repeated by an Apply that finds everything right.
	Run(ctx context.Context, program Program) ([]byte, error)
	// Query runs a program that changes nothing. The host cannot know what it
	// reads, so a Check says that through [Watcher] first.
	Query(ctx context.Context, program Program) ([]byte, error)
}

// Program is a command line. It runs as root in "/", with no shell.
type Program struct {
	// Name is a name on the usual PATH, or an absolute device path.
	Name string
	// Args appear in errors and in the process list. Pass a secret in Input.
	Args []string
	// Input is the standard input.
	Input []byte
}

// String joins Name and Args with spaces.
func (p Program) String() string { return strings.Join(append([]string{p.Name}, p.Args...), " ") }

// ExitError is a program's exit with a status other than 0.
type ExitError struct {
	// Code is the exit status.
	Code int
	// Stderr is the end of what it printed there.
	Stderr string
}

// Error returns the status, and Stderr on one line.
func (e *ExitError) Error() string {
	if said := strings.Join(strings.Fields(e.Stderr), " "); said != "" {
		return fmt.Sprintf("exit status %d: %s", e.Code, said)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}
