// Package logs writes the host's log file, and reads logs back: the host's, the kernel's, and those of
// services and static pods, from files or from the journal. It also removes secrets from them.
package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/private/retry"
)

// File is where the OpenRC service makes the host write its log.
const File = "/var/log/keelson.log"

const (
	// journalLines is about what fits in the two log files.
	journalLines = "30000"
	followPeriod = 200 * time.Millisecond
)

// Read hands each line of the device's log to emit, oldest first. With
// follow, it goes on with new lines until ctx ends.
func Read(ctx context.Context, root string, follow bool, emit func(line string) error) error {
	if underSystemd(root) {
		return readJournal(ctx, follow, emit)
	}
	path := filepath.Join(root, File)
	if err := readFile(ctx, rotatedName(path), false, emit); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := readFile(ctx, path, follow, emit); err != nil {
		return fmt.Errorf("read the host's log: %w", err)
	}
	return nil
}

// Source returns the name of the component or plugin that wrote a line. A line
// that continues the one before has no source of its own.
func Source(line string) (name string, continues bool) {
	if strings.HasPrefix(line, " ") {
		return "", true
	}
	if fields := strings.Fields(line); len(fields) > 2 && strings.HasSuffix(fields[2], ":") {
		return strings.TrimSuffix(fields[2], ":"), false
	}
	return "", false
}

func readJournal(ctx context.Context, follow bool, emit func(string) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	journal := exec.CommandContext(ctx, "journalctl", "--unit=keelson.service", "--output=cat", "--quiet", "--no-pager",
		"--lines="+journalLines)
	if follow {
		journal.Args = append(journal.Args, "--follow")
	}
	output, err := journal.StdoutPipe()
	if err == nil {
		err = journal.Start()
	}
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	if _, err = emitLines(bufio.NewReader(output), "", emit); err != nil {
		cancel()
	}
	if waitErr := journal.Wait(); waitErr != nil && ctx.Err() == nil {
		return fmt.Errorf("read the journal, as root: %w", waitErr)
	}
	return err
}

// readFile follows a path across rotations.
func readFile(ctx context.Context, path string, follow bool, emit func(string) error) error {
	for {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		rotated, err := readUntilRotated(ctx, file, follow, emit)
		if err = errors.Join(err, file.Close()); err != nil || !rotated {
			return err
		}
	}
}

func readUntilRotated(
	ctx context.Context, file *os.File, follow bool, emit func(string) error,
) (rotated bool, err error) {
	reader, partial := bufio.NewReader(file), ""
	for {
		// Looking first means that the old file's last lines are still read.
		rotated = follow && replaced(file)
		if partial, err = emitLines(reader, partial, emit); err != nil || rotated || !follow {
			return rotated, err
		}
		if retry.Sleep(ctx, followPeriod) != nil {
			return false, nil
		}
	}
}

func replaced(file *os.File) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openErr == nil && namedErr == nil && !os.SameFile(open, named)
}

// emitLines reads to the end, and returns the line that is still being written.
func emitLines(reader *bufio.Reader, partial string, emit func(string) error) (string, error) {
	for {
		text, err := reader.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return partial + text, nil
		}
		if err == nil {
			err = emit(strings.TrimSuffix(partial+text, "\n"))
		}
		if partial = ""; err != nil {
			return "", err
		}
	}
}
