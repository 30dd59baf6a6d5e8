//go:build e2e

// Package scenario is what end-to-end tests are written with. Its helpers end
// the test on any failure, and a failed test logs each node's status and logs.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/rig"
)

const (
	// Limit bounds every command and wait. It only keeps a broken run from hanging.
	Limit = 6 * time.Minute

	pollInterval = 250 * time.Millisecond
)

// ForEachInit runs the scenario under systemd and then under OpenRC.
func ForEachInit(t *testing.T, scenario func(t *testing.T, init osimage.Init)) {
	t.Helper()
	for _, init := range []osimage.Init{osimage.Systemd, osimage.OpenRC} {
		t.Run(string(init), func(t *testing.T) { scenario(t, init) })
	}
}

// Soak leaves a scenario out of a plain `make e2e`.
func Soak(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("runs in `make soak`, or when named with `make e2e RUN=...`")
	}
}

// Step runs one part of a story, and ends the story if that part fails.
func Step(t *testing.T, name string, part func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, part) {
		t.FailNow()
	}
}

// NewLab returns a lab that is removed when the test ends. With KEELSON_KEEP
// set, a failed test leaves it running.
func NewLab(t *testing.T) rig.Lab {
	t.Helper()
	needRoot(t)
	lab, err := rig.NewLab()
	Must(t, err)
	t.Cleanup(closeOnInterrupt(lab))
	t.Cleanup(func() { closeLab(t, lab) })
	return lab
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		const why = "the lab needs root: run `sudo make e2e`"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
}

// closeOnInterrupt is needed because Ctrl-C runs no cleanup, and nodes outlive the test.
func closeOnInterrupt(lab rig.Lab) (stop func()) {
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM)
	go func() {
		if _, interrupted := <-interrupt; interrupted {
			fmt.Fprintln(os.Stderr, errors.Join(errors.New("interrupted"), lab.Close(context.Background())))
			os.Exit(1)
		}
	}()
	return func() {
		signal.Stop(interrupt)
		close(interrupt)
	}
}

func closeLab(t *testing.T, lab rig.Lab) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if t.Failed() {
		nodes, _ := lab.List(ctx) // Close reports it
		for _, node := range nodes {
			t.Log(lab.Node(node.Name).Diagnose(ctx))
		}
		if os.Getenv("KEELSON_KEEP") != "" {
			t.Logf("kept: sudo KEELSON_LAB=%s bin/keelson-image lab list", lab.Dir)
			return
		}
	}
	Must(t, lab.Close(ctx))
}

// File writes a temporary file, for --config or --add, and returns its path.
func File(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually repeats check until it returns nil.
func Eventually(t *testing.T, what string, check func(ctx context.Context) error) {
	t.Helper()
	repeat(t, what, Limit, pollInterval, check)
}

func repeat(t *testing.T, what string, limit, pause time.Duration, check func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		err := check(ctx)
		if err == nil {
			return
		}
		if ctx.Err() == nil || last == nil {
			last = err // rather than that of an attempt that was cut short
		}
		time.Sleep(pause)
	}
	t.Fatalf("waited %s for %s: %v", limit, what, last)
}
