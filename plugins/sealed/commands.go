package sealed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

const (
	usage = "recovery-key | suspend"
	// program is the one that unlocks the partition in each boot.
	program = "/usr/libexec/keelson/encryption"
	// savedFile exists once someone has taken a copy of the recovery key.
	savedFile     = luks.KeyFile + ".saved"
	suspendedFile = sdk.RunDir + "/encryption-suspended"
)

func commands() []sdk.Command {
	return []sdk.Command{{
		Name: "encryption", Usage: usage, Run: run,
		Summary: "Print the recovery key, or let the next boot unlock after a firmware update",
	}}
}

func run(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	verb := strings.Join(call.Args, " ")
	if verb != "recovery-key" && verb != "suspend" {
		return errors.New("usage: keelson encryption " + usage)
	}
	mounts, err := mounttable.Read(host)
	if err != nil {
		return err
	}
	partition, encrypted := luks.Partition(host, mounts)
	switch {
	case !encrypted:
		return errors.New("this device is not encrypted; one with a TPM is once it is installed again")
	case verb == "suspend":
		return suspend(ctx, host, partition, call)
	}
	key, err := os.ReadFile(host.Path(luks.KeyFile))
	if err != nil {
		return fmt.Errorf("read the recovery key: %w", err)
	}
	if _, err := fmt.Fprintf(call.Stdout, "%s\n", key); err != nil {
		return err
	}
	return host.WriteFile(savedFile, nil, 0o600)
}

func suspend(ctx context.Context, host *sdk.Host, partition luks.Volume, call sdk.Invocation) error {
	header, err := partition.Header(ctx)
	if err != nil {
		return err
	}
	if !hasLooseSeal(header) {
		args := []string{"suspend", host.Path(partition.Device)}
		if _, err := host.Programs.Run(ctx, sdk.Program{Name: program, Args: args}); err != nil {
			return fmt.Errorf("seal the key without Secure Boot: %w", err)
		}
	}
	if err := host.WriteFile(suspendedFile, nil, 0o600); err != nil {
		return err
	}
	_, err = fmt.Fprintln(call.Stdout, "The next boot unlocks whatever keys the firmware has then. "+
		"Until it has, a stolen box is not protected.")
	return err
}
