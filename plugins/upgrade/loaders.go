package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// loader is a boot loader's environment, through its own tools.
type loader interface {
	// programs is as in [sdk.Requirements].
	programs() []string
	read(ctx context.Context, host *sdk.Host) (environment, error)
	// write sets all the variables or none, durably. The others stay.
	write(ctx context.Context, host *sdk.Host, variables environment) error
}

type environment map[string]string

func parseEnvironment(listing string) environment {
	variables := environment{}
	for line := range strings.Lines(listing) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		variables[name] = value
	}
	return variables
}

func (e environment) assignments() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		lines = append(lines, name+"="+e[name])
	}
	return lines
}

// scratchFile is in memory.
const scratchFile = sharedDir + "/environment"

// grub has the device path of the environment block.
type grub struct{ block string }

const grubEditenv = "grub-editenv|grub2-editenv"

func (grub) programs() []string { return []string{grubEditenv} }

// readBlock returns nothing for a block that is lost, in which GRUB finds nothing either.
func (g grub) readBlock(host *sdk.Host) ([]byte, error) {
	if _, err := os.Stat(filepath.Dir(host.Path(g.block))); err != nil {
		return nil, fmt.Errorf("mount the boot partition, or set plugins.upgrade.environment: %w", err)
	}
	block, err := os.ReadFile(host.Path(g.block))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !bytes.HasPrefix(block, []byte("# GRUB Environment Block\n"))) {
		return nil, nil
	}
	return block, err
}

func (g grub) read(ctx context.Context, host *sdk.Host) (environment, error) {
	if block, err := g.readBlock(host); block == nil {
		return environment{}, err
	}
	listing, err := runTool(ctx, host, grubEditenv, host.Path(g.block), "list")
	return parseEnvironment(listing), err
}

// write edits a copy and puts it back in place. The tool would truncate the
// file first, and FAT has no atomic rename; the variables share one sector.
func (g grub) write(ctx context.Context, host *sdk.Host, variables environment) error {
	block, err := g.readBlock(host)
	if err == nil {
		err = host.WriteFile(scratchFile, block, 0o600)
	}
	if err == nil && block == nil {
		_, err = runTool(ctx, host, grubEditenv, host.Path(scratchFile), "create")
	}
	if err == nil {
		args := append([]string{host.Path(scratchFile), "set"}, variables.assignments()...)
		_, err = runTool(ctx, host, grubEditenv, args...)
	}
	if err == nil {
		block, err = os.ReadFile(host.Path(scratchFile))
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(host.Path(g.block), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(block)
	return errors.Join(err, file.Sync(), file.Close(), durable.Sync(filepath.Dir(file.Name())))
}

// uBoot has the device path of fw_env.config.
type uBoot struct{ config string }

func (uBoot) programs() []string { return []string{"fw_printenv", "fw_setenv"} }

func (u uBoot) read(ctx context.Context, host *sdk.Host) (environment, error) {
	listing, err := runTool(ctx, host, "fw_printenv", "--config", host.Path(u.config))
	return parseEnvironment(listing), err
}

// write uses a script, which the tool stores in one go. It is as safe from a
// power cut as the board's environment: that takes a redundant one.
func (u uBoot) write(ctx context.Context, host *sdk.Host, variables environment) error {
	// libubootenv reads "name=value" and skips the rest. U-Boot's own tool takes
	// such a line for a deletion, and reads "name value", which therefore comes last.
	script := strings.Join(variables.assignments(), "\n") + "\n"
	script += strings.ReplaceAll(script, "=", " ")
	if err := host.WriteFile(scratchFile, []byte(script), 0o600); err != nil {
		return err
	}
	// Nothing is gained by killing it halfway.
	_, err := runTool(context.WithoutCancel(ctx), host, "fw_setenv",
		"--config", host.Path(u.config), "--script", host.Path(scratchFile))
	return err
}

// runTool runs the first of "a|b" that the device has.
func runTool(ctx context.Context, host *sdk.Host, names string, args ...string) (string, error) {
	for name := range strings.SplitSeq(names, "|") {
		for _, dir := range []string{"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/"} {
			if _, err := os.Stat(host.Path(dir + name)); err != nil {
				continue
			}
			var stderr strings.Builder
			cmd := exec.CommandContext(ctx, host.Path(dir+name), args...)
			cmd.Stderr = &stderr
			output, err := cmd.Output()
			if err != nil {
				return "", fmt.Errorf("%s: %w: %s", name, err, strings.TrimSpace(stderr.String()))
			}
			return string(output), nil
		}
	}
	return "", fmt.Errorf("the image has no %s; add it, or set plugins.upgrade.boot_loader",
		strings.ReplaceAll(names, "|", " or "))
}
