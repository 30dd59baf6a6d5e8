package plugins_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// withShell returns a device whose only program is sh.
func withShell(t *testing.T) plugins.Programs {
	t.Helper()
	root := t.TempDir()
	if err := errors.Join(os.Mkdir(root+"/sbin", 0o755), os.Symlink("/bin/sh", root+"/sbin/sh")); err != nil {
		t.Fatal(err)
	}
	return plugins.Programs{Root: root}
}

func script(text string) sdk.Program { return sdk.Program{Name: "sh", Args: []string{"-c", text}} }

func TestAProgramGetsItsInputAndNoneOfTheHostsConfig(t *testing.T) {
	t.Setenv("KEELSON_TOKEN", "secret")
	programs := withShell(t)
	for _, name := range []string{"sh", "/sbin/sh"} {
		output, err := programs.Run(t.Context(), sdk.Program{
			Name: name, Args: []string{"-c", `cat; echo "$0|$KEELSON_TOKEN"; ls; echo noise >&2`, "a b"},
			Input: []byte("in|"),
		})
		if err != nil || string(output) != "in|a b|\nsbin\n" {
			t.Errorf("%s printed %q, with %v", name, output, err)
		}
	}
}

func TestAFailedProgramSaysWhy(t *testing.T) {
	programs := withShell(t)
	output, err := programs.Query(t.Context(), script("echo half; seq 9999 >&2; echo the cause >&2; exit 3"))
	exit, ok := errors.AsType[*sdk.ExitError](err)
	if !ok || exit.Code != 3 || string(output) != "half\n" {
		t.Fatalf("it printed %q, with %v", output, err)
	}
	if !strings.HasSuffix(err.Error(), "9999 the cause") || len(exit.Stderr) > 1024 {
		t.Errorf("got %v", err)
	}
	for want, program := range map[string]sdk.Program{
		"printed over 8 MiB":       script("yes"),
		"signal: killed":           script("kill -9 $$"),
		"make a daemon a service":  script("sleep 600 &"),
		"the rest in Args":         {Name: "sh -c true"},
		"name or absolute path":    {Name: "../sbin/sh"},
		"program true is missing":  {Name: "true"},
		"/../../bin/sh is missing": {Name: strings.Repeat("/..", 20) + "/bin/sh"},
	} {
		_, err := programs.Run(t.Context(), program)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("`%s` gave %v, want %q", program, err, want)
		}
		if errors.Is(err, sdk.ErrNotFound) != strings.Contains(want, "missing") {
			t.Errorf("`%s` gave the wrong kind of error: %v", program, err)
		}
	}
}

func TestAProgramsChildrenEndWithTheCall(t *testing.T) {
	for _, ending := range []string{"wait", "exit"} {
		programs := withShell(t)
		fifo := filepath.Join(programs.Root, "fifo")
		if err := syscall.Mkfifo(fifo, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() {
			_, err := programs.Run(ctx, script("exec 3>fifo; sleep 3600 >/dev/null 2>&1 & echo >&3; "+ending))
			result <- err
		}()
		reader, err := os.Open(fifo)
		if err == nil {
			_, err = reader.Read(make([]byte, 1)) // the child has started
		}
		if err != nil {
			t.Fatal(err)
		}
		var want error
		if ending == "wait" {
			cancel()
			want = context.Canceled
		}
		if err := <-result; !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", ending, err, want)
		}
		_, err = io.ReadAll(reader) // it ends only when the child has
		if err := errors.Join(err, reader.Close()); err != nil {
			t.Error(err)
		}
		cancel()
	}
}
