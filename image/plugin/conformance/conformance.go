// Package conformance checks that a plugin executable keeps the SDK's contract.
// It runs the real process over the real wire, against a device in memory whose
// files are in a temporary folder.
//
// The work is done by a second process, the worker, so that it and the plugin
// can live in namespaces of their own.
package conformance

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/host/config"
)

// errNoIsolation is the error of a run that needs namespaces and cannot have them.
var errNoIsolation = errors.New("this machine gives the check no namespaces")

// Options say what to check.
type Options struct {
	// Plugin is the executable. Its file name is the plugin's name.
	Plugin string
	// Config is a board's config. By default it is the one under Root, if any.
	Config string
	// Root, if set, contains the files that the device starts with. It is copied.
	Root string
	// Worker is a command that calls [Work].
	Worker []string
	// NeedIsolation refuses to run the plugin without namespaces.
	NeedIsolation bool
	// Grace is how long a cancelled call has to return; by default, as on a device.
	Grace time.Duration
}

// job is what the worker is told.
type job struct {
	Dir    workspace
	Plugin string
	Config []byte
	Grace  time.Duration
	// Isolate says that the worker has been given namespaces.
	Isolate bool
}

// Run checks a plugin. An error means that there is no report.
func Run(ctx context.Context, options Options) (Report, error) {
	dir, err := newWorkspace(options.Plugin, options.Root)
	if err != nil {
		return Report{}, err
	}
	defer dir.remove()
	cfg, err := config.Load(config.Sources{Root: dir.root(), File: options.Config})
	if err != nil {
		return Report{}, err
	}
	task := job{
		Dir: dir, Plugin: filepath.Base(options.Plugin), Config: cfg.Snapshot(), Grace: options.Grace, Isolate: true,
	}
	report, err := task.runIn(ctx, options.Worker)
	if !errors.Is(err, errNoIsolation) || options.NeedIsolation {
		return report, err
	}
	cause := err
	task.Isolate = false
	report, err = task.runIn(ctx, options.Worker)
	report.Exposed = cause.Error()
	return report, err
}

// answer is what the worker says.
type answer struct {
	Report Report
	// NoIsolation says why the namespaces could not be set up.
	NoIsolation string
}

func (j job) runIn(ctx context.Context, worker []string) (Report, error) {
	input, err := json.Marshal(j)
	if err != nil {
		return Report{}, err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, worker[0], worker[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + j.Dir.scratch(), "TMPDIR=" + j.Dir.scratch()}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if j.Isolate {
		cmd.SysProcAttr = namespaces()
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil && j.Isolate && ctx.Err() == nil {
		return Report{}, fmt.Errorf("%w (%w)", errNoIsolation, err)
	} else if err != nil {
		return Report{}, fmt.Errorf("start the check: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		output := strings.TrimSpace(stderr.String())
		return Report{}, fmt.Errorf("the check did not finish: %s (%w)", output, cmp.Or(ctx.Err(), err))
	}
	var said answer
	if err := json.Unmarshal(stdout.Bytes(), &said); err != nil {
		return Report{}, fmt.Errorf("read the check's results: %w", err)
	}
	if said.NoIsolation != "" {
		return Report{}, fmt.Errorf("%w (%s)", errNoIsolation, said.NoIsolation)
	}
	return said.Report, nil
}
