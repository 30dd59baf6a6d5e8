package plugins

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// maxProgramOutput fits in one message, and a small device can afford it.
	maxProgramOutput = 8 << 20
	// maxProgramStderr is enough for the cause, and short enough for a status.
	maxProgramStderr = 1024
	// pipeDelay is how long a program's children may keep its output open once it has exited.
	pipeDelay = 2 * time.Second
)

// Programs implements [sdk.Programs] with the programs under Root.
type Programs struct{ Root string }

// Query is Run: only the wire and the test kit tell them apart.
func (p Programs) Query(ctx context.Context, program sdk.Program) ([]byte, error) {
	return p.Run(ctx, program)
}

// Run runs a program to its end.
func (p Programs) Run(ctx context.Context, program sdk.Program) ([]byte, error) {
	output, err := p.Exec(ctx, program)
	if err != nil {
		return output, fmt.Errorf("run `%s`: %w", program, err)
	}
	return output, nil
}

// Exec is Run, with errors that leave it to the caller to name the program.
func (p Programs) Exec(ctx context.Context, program sdk.Program) ([]byte, error) {
	file, err := p.find(program.Name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout, stderr := &cappedOutput{overflow: cancel}, &outputEnd{}
	cmd := exec.CommandContext(ctx, file, program.Args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = filepath.Join("/", p.Root), inheritedEnvironment(), pipeDelay
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(program.Input), stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	runtime.LockOSThread() // Pdeathsig comes when the parent thread ends
	defer runtime.UnlockOSThread()
	if err = cmd.Run(); cmd.Process != nil {
		_ = cmd.Cancel() // most programs leave no child to kill
	}
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case exit != nil && exit.Exited():
		return stdout.data, &sdk.ExitError{Code: exit.ExitCode(), Stderr: string(*stderr)}
	case errors.Is(err, exec.ErrWaitDelay):
		return nil, errors.New("it left a process running, which was killed; make a daemon a service")
	case errors.Is(err, syscall.ENOEXEC), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: it is for another processor, or its loader or #! interpreter is missing", err)
	case err != nil:
		return nil, err
	}
	return stdout.data, nil
}

func (p Programs) find(name string) (string, error) {
	dirs := filepath.SplitList(usualPath)
	if filepath.IsAbs(name) {
		dirs = []string{"/"}
	} else if name == "" || strings.ContainsAny(name, "/ ") {
		return "", sdk.Permanent(errors.New("give a program's name or absolute path in Name, and the rest in Args"))
	}
	for _, dir := range dirs {
		file := filepath.Join("/", p.Root, filepath.Join(dir, name))
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return file, nil
		}
	}
	return "", errkind.Mark(fmt.Errorf("the program %s is missing; add it to the image", name), sdk.ErrNotFound)
}

// cappedOutput ends a program that prints too much: a part could pass for the whole.
type cappedOutput struct {
	data     []byte
	overflow context.CancelCauseFunc
}

func (c *cappedOutput) Write(data []byte) (int, error) {
	if len(c.data)+len(data) > maxProgramOutput {
		c.overflow(fmt.Errorf("it printed over %d MiB; ask it for less", maxProgramOutput>>20))
	} else {
		c.data = append(c.data, data...)
	}
	return len(data), nil
}

// outputEnd keeps the end of what is written to it.
type outputEnd []byte

func (e *outputEnd) Write(data []byte) (int, error) {
	*e = append(*e, data...)
	*e = (*e)[max(0, len(*e)-maxProgramStderr):]
	return len(data), nil
}
