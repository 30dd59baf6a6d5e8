package modules_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/services/modules"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// modprobe stands in for the real one, which would change this machine's kernel.
const modprobe = `#!/bin/sh
echo "$1" >>"$0.calls"
[ "$1" = tun ] || { echo "modprobe: FATAL: Module $1 not found"; exit 1; }
`

func TestLoadsWhatIsAbsentAndNamesWhatIsMissing(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(
		os.MkdirAll(filepath.Join(root, "sys/module/vhost_net"), 0o700),
		durable.WriteFile(filepath.Join(root, "proc/filesystems"), []byte("nodev\toverlay\n"), 0o600),
		durable.WriteFile(filepath.Join(root, "sbin/modprobe"), []byte(modprobe), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	loader := modules.Loader{Root: root}
	err := loader.Load(t.Context(), []string{"vhost-net", "overlay", "tun", "iscsi_tcp"})
	if !errors.Is(err, sdk.ErrPermanent) || !strings.HasPrefix(err.Error(), "kernel module iscsi_tcp is missing") {
		t.Errorf("got %v", err)
	}
	if err := loader.Load(t.Context(), []string{"--remove"}); err == nil {
		t.Error("an option passed for a module's name")
	}
	if calls, _ := os.ReadFile(filepath.Join(root, "sbin/modprobe.calls")); string(calls) != "tun\niscsi_tcp\n" {
		t.Errorf("modprobe was asked for %q", calls)
	}
}
