// Package lukstest gives a test's device an encrypted persistent partition: a real LUKS2 header in a plain file, and
// the kernel's files about it.
package lukstest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	// Partition is the device path of the partition.
	Partition = "/dev/sdzz4"
	// Mount is its line in the mount table.
	Mount = "9 1 253:99 / " + luks.MountPoint + " rw - ext4 /dev/mapper/keelson-data rw\n"
	// Key is a recovery key.
	Key = "111111-222222-333333-444444-555555-666666-777777-888888"
)

// Cryptsetup returns the real program, which refuses a path outside the device.
func Cryptsetup(t testing.TB, device *plugintest.Device) func(context.Context, sdk.Program) ([]byte, error) {
	const installed = "/sbin/cryptsetup"
	if _, err := os.Stat(installed); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs cryptsetup: install cryptsetup-bin")
	}
	return func(ctx context.Context, program sdk.Program) ([]byte, error) {
		for _, arg := range program.Args {
			if path.IsAbs(arg) && !strings.HasPrefix(arg, device.Root+"/") {
				return nil, errors.New(arg + " is outside the device")
			}
		}
		command := exec.CommandContext(ctx, installed, program.Args...)
		command.Stdin = bytes.NewReader(program.Input)
		output, err := command.Output()
		if exit, failed := errors.AsType[*exec.ExitError](err); failed {
			err = &sdk.ExitError{Code: exit.ExitCode(), Stderr: string(exit.Stderr)}
		}
		return output, err
	}
}

// Encrypt makes the partition anew, with a key and tokens. The caller adds [Mount] to the mount table.
func Encrypt(t testing.TB, device *plugintest.Device, key string, tokens ...string) {
	t.Helper()
	run := func(input string, args ...string) {
		program := sdk.Program{Args: append(args, device.Path(Partition)), Input: []byte(input)}
		if _, err := Cryptsetup(t, device)(t.Context(), program); err != nil {
			t.Fatal(err)
		}
	}
	device.WriteFile(luks.KeyFile, key)
	device.WriteFile(Partition, string(make([]byte, 2<<20)))
	run(key, "luksFormat", "-q", "--offset=2048", "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", "--key-file=-")
	for _, token := range tokens {
		run(token, "token", "import", "--disable-external-tokens")
	}
	Describe(device, "/sys/dev/block/253:99", "keelson-data", path.Base(Partition))
}

// Describe fills a mapped device's folder in sysfs.
func Describe(device *plugintest.Device, dir, name, under string) {
	device.WriteFile(dir+"/dm/name", name+"\n")
	device.WriteFile(dir+"/dm/uuid", "CRYPT-LUKS2-0123-"+name+"\n")
	device.WriteFile(dir+"/slaves/"+under+"/uevent", "")
}

// Opens says whether a key opens the volume at a device path.
func Opens(t testing.TB, device *plugintest.Device, volume, key string) bool {
	args := []string{"open", "--test-passphrase", "--disable-external-tokens", "--key-file=-", device.Path(volume)}
	_, err := Cryptsetup(t, device)(t.Context(), sdk.Program{Args: args, Input: []byte(key)})
	return err == nil
}
