package guide

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// session runs its second argument. The file in the first carries functions and the working folder to the next run.
const session = `set -e
source "$1"
eval "$2"
{ declare -f; printf 'cd %q\n' "$PWD"; } >"$1"`

// Shell is the reader's terminal.
type Shell struct {
	// Dir is an empty folder. The page starts in a subfolder of it.
	Dir string
	// Env is the whole environment of each command.
	Env []string
	// Functions are bash functions that the page starts with.
	Functions string
	// Limit bounds each command.
	Limit time.Duration
	// Logf is told of each command as it starts.
	Logf func(format string, args ...any)
}

// Follow takes a page's steps in order, but for the untested ones. It stops at the first that goes otherwise than
// the page says, with an error that has the page, the line, the command and its output.
func (s Shell) Follow(ctx context.Context, page Page) error {
	start := s.Functions + "\nmkdir work\ncd work\n"
	if err := os.WriteFile(s.stateFile(), []byte(start), 0o600); err != nil {
		return err
	}
	if out, err := s.run(ctx, "true"); err != nil {
		return fmt.Errorf("start a shell: %w\n%s", err, out)
	}
	for _, step := range page.Steps {
		if step.Untested {
			continue
		}
		if line, err := s.take(ctx, step); err != nil {
			return fmt.Errorf("%s:%d: %w", page.Path, line, err)
		}
	}
	return nil
}

// take returns, with an error, the line that is at fault.
func (s Shell) take(ctx context.Context, step Step) (line int, err error) {
	if step.File != "" {
		write := fmt.Sprintf("mkdir -p %s; printf %%s %s >%s",
			Quote(filepath.Dir(step.File)), Quote(step.Content), Quote(step.File))
		if out, err := s.run(ctx, write); err != nil {
			return step.Line, fmt.Errorf("write %s: %w\n%s", step.File, err, out)
		}
		return 0, nil
	}
	var transcript string
	var printed []string
	for i, command := range step.Commands {
		s.Logf("line %d: %s", command.Number, command.Text)
		out, err := s.run(ctx, command.Text)
		transcript += "\n$ " + command.Text + "\n" + out
		printed = append(printed, strings.Split(out, "\n")...)
		_, exited := errors.AsType[*exec.ExitError](err)
		switch mustFail := step.Fails && i == len(step.Commands)-1; {
		case mustFail && err == nil:
			return command.Number, fmt.Errorf("the command should have failed:%s", transcript)
		case err != nil && (!mustFail || !exited):
			return command.Number, fmt.Errorf("the command failed: %w%s", err, transcript)
		}
	}
	for _, want := range step.Output {
		at := slices.IndexFunc(printed, matcher(want.Text))
		if at < 0 {
			return want.Number, fmt.Errorf("the output lacks %q, or has it out of order:%s", want.Text, transcript)
		}
		printed = printed[at+1:]
	}
	return 0, nil
}

// matcher compares whole lines. The width of white space does not count, and "..." stands for any text.
func matcher(want string) func(line string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(want)), `\.\.\.`, ".*") + "$")
	return func(line string) bool { return pattern.MatchString(squeeze(line)) }
}

func (s Shell) stateFile() string { return filepath.Join(s.Dir, "state.sh") }

// run returns what a command prints, on both streams.
func (s Shell) run(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Limit)
	defer cancel()
	// A file, since a process that outlives the command would keep a pipe open.
	output, err := os.CreateTemp(s.Dir, "output-")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "bash", "-c", session, "bash", s.stateFile(), command)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.Dir, s.Env, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		err = fmt.Errorf("it did not end within %s: %w", s.Limit, ctx.Err())
	}
	out, readErr := os.ReadFile(output.Name())
	return string(out), errors.Join(err, readErr, output.Close())
}

// Quote makes one word of a text, for the shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
