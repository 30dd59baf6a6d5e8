package sdk

import (
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk/private/errkind"
)

// The errors that a caller of [Host] can branch on, with errors.Is. Any other
// error means that the answer is unknown.
var (
	// ErrNotFound means that the thing is known not to exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that someone else changed or made the object first.
	ErrConflict = errors.New("conflict")
	// ErrPermanent marks a failure that trying again will not cure until
	// someone changes something. See [Permanent].
	ErrPermanent = errors.New("permanent failure")
)

// IgnoreNotFound returns nil for [ErrNotFound], and any other error as it is.
func IgnoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Permanent marks err as [ErrPermanent] and keeps its text. The host still
// retries, but slowly.
func Permanent(err error) error { return errkind.Mark(err, ErrPermanent) }

// Problem is one mistake in a config table. The host adds the file and line.
type Problem struct {
	// Path leads from the table to the key at fault. An array's element is
	// named by its index. An empty path means the table as a whole.
	Path []string
	// Message says what is wrong, phrased to follow the key: "must be absolute".
	Message string
}

// Problems is an error that reports all of a table's mistakes together.
type Problems []Problem

// Add records a mistake at a dotted key: Add("disks.0.path", "must be absolute").
func (p *Problems) Add(key, format string, args ...any) {
	var path []string
	if key != "" {
		path = strings.Split(key, ".")
	}
	*p = append(*p, Problem{Path: path, Message: fmt.Sprintf(format, args...)})
}

// Err returns the problems as an error, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

// Error returns one line for each problem, as "KEY: MESSAGE".
func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Message
		if len(problem.Path) > 0 {
			lines[i] = strings.Join(problem.Path, ".") + ": " + problem.Message
		}
	}
	return strings.Join(lines, "\n")
}
