package initsys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// commandLimit ends a script that hangs. OpenRC itself would wait for ever.
	commandLimit = 3 * time.Minute
	commandPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	outputLimit  = 1024
)

type outcome struct {
	line   string
	code   int
	output string
}

func (o outcome) failure() error {
	return fmt.Errorf("`%s` exited with status %d: %s", o.line, o.code, o.output)
}

// command runs a program that changes something. A caller that gives up does
// not interrupt it, since that would leave a service half started.
func command(ctx context.Context, program string, args ...string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		result, err := execute(context.WithoutCancel(ctx), program, args...)
		if err == nil && result.code != 0 {
			err = result.failure()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// execute returns an error only if the program did not get to exit.
func execute(ctx context.Context, program string, args ...string) (outcome, error) {
	result := outcome{line: strings.Join(append([]string{program}, args...), " ")}
	// Not a pipe: a daemon would keep it open, or die of it when the host does.
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return result, fmt.Errorf("run `%s`: %w", result.line, err)
	}
	output := os.NewFile(uintptr(fd), "output")
	defer func() { _ = output.Close() }()

	ctx, cancel := context.WithTimeoutCause(ctx, commandLimit, fmt.Errorf("it did not end within %s", commandLimit))
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	// The host's own RC_ variables would pass for those of the service.
	cmd.Env = []string{"PATH=" + commandPath, "EINFO_COLOR=no"}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	err = cmd.Run()
	var exit *exec.ExitError
	switch {
	case err != nil && ctx.Err() != nil:
		return result, fmt.Errorf("run `%s`: %w", result.line, context.Cause(ctx))
	case err != nil && (!errors.As(err, &exit) || !exit.Exited()):
		return result, fmt.Errorf("run `%s`: %w", result.line, err)
	}
	result.code, result.output = cmd.ProcessState.ExitCode(), lastLogLines(output)
	return result, nil
}

// lastLogLines returns the end of a file as one line, without OpenRC's asterisks.
func lastLogLines(file *os.File) string {
	size, _ := file.Seek(0, io.SeekEnd) // the exit status alone will do
	tail, _ := io.ReadAll(io.NewSectionReader(file, max(0, size-outputLimit), outputLimit))
	var lines []string
	for line := range strings.Lines(string(tail)) {
		if line = strings.Trim(line, " *\t\r\n"); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}
