package sdk

import (
	"context"
	"io"
	"path/filepath"
)

// Command is a subcommand that a plugin adds to "keelson".
type Command struct {
	// Name is the word after "keelson". A built-in command of the same name wins.
	Name string
	// Usage shows the arguments: "NAMESPACE/NAME".
	Usage string
	// Summary is one line for "keelson help".
	Summary string
	// Run's context ends when the caller goes away. An error is printed and
	// makes the command exit with status 1.
	Run func(ctx context.Context, host *Host, call Invocation) error
}

// Invocation is one run of a [Command].
type Invocation struct {
	// Args are the words after the command's name, flags included.
	Args []string
	// Dir is the caller's working folder, if it is known.
	Dir string
	// Stdin is the caller's input. A blocked read returns when the call is cancelled.
	Stdin io.Reader
	// Stdout and Stderr are the caller's output.
	Stdout, Stderr io.Writer
}

// Path returns the device path that the caller means by an argument.
func (i Invocation) Path(arg string) string {
	if filepath.IsAbs(arg) {
		return arg
	}
	return filepath.Join("/", i.Dir, arg)
}
