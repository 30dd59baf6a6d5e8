package backup

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAPodIsResumedThoughThePluginIsKilledForGood(t *testing.T) {
	const rootVariable = "KEELSON_TEST_PAUSE_ROOT"
	if root := os.Getenv(rootVariable); root != "" {
		// The host kills a plugin with its whole group.
		kill := func(context.Context) error { return syscall.Kill(-os.Getpid(), syscall.SIGKILL) }
		t.Fatal(whilePaused(t.Context(), memhost.New(root).Host(), []string{"c1", "c2"}, time.Minute, kill))
	}
	root := t.TempDir()
	calls := filepath.Join(root, "calls")
	must(t, os.WriteFile(filepath.Join(root, "ctr"), []byte("#!/bin/sh\nshift 5; echo \"$*\" >>"+calls+"\n"), 0o755))
	plugin := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	plugin.Env = append(os.Environ(), rootVariable+"="+root, "PATH="+root+":"+os.Getenv("PATH"))
	plugin.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	wantText(t, plugin.Run(), "killed")

	const want = "pause c1\npause c2\nresume c1\nresume c2\n"
	var got []byte
	for began := time.Now(); string(got) != want && time.Since(began) < 30*time.Second; {
		time.Sleep(10 * time.Millisecond)
		got, _ = os.ReadFile(calls)
	}
	wantText(t, string(got), want)
}
