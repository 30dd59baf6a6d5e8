package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const programName = "k3s-program"

// program is a k3s binary on the device.
type program struct{ path, version string }

func keptProgram(version string) program {
	return program{path.Join(releasesDir, version), version}
}

// run returns what the program prints, or the end of its complaint.
func run(ctx context.Context, host *sdk.Host, file string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, host.Path(file), args...)
	// A plugin that is killed must not leave a restore running beside its successor's.
	command.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	out, err := command.CombinedOutput()
	if err != nil {
		said := strings.TrimSpace(string(out))
		return "", fmt.Errorf("run %s %s: %w: %s", file, args[0], err, said[strings.LastIndex(said, "\n")+1:])
	}
	return string(out), nil
}

// answers remembers what programs have said of themselves, since k3s is slow to start.
type answers struct{ known sync.Map }

func (a *answers) ask(ctx context.Context, host *sdk.Host, file string, args ...string) (string, error) {
	info, err := os.Stat(host.Path(file))
	if err != nil {
		return "", err
	}
	question := fmt.Sprint(file, info.Size(), info.ModTime(), args)
	if answer, found := a.known.Load(question); found {
		return fmt.Sprint(answer), nil
	}
	answer, err := run(ctx, host, file, args...)
	if err == nil {
		a.known.Store(question, answer)
	}
	return answer, err
}

func (d *driver) versionOf(ctx context.Context, host *sdk.Host, file string) (string, error) {
	said, err := d.answers.ask(ctx, host, file, "--version")
	words := strings.Fields(said)
	at := slices.Index(words, "version")
	if at >= 0 && at+1 < len(words) && strings.HasPrefix(words[at+1], "v1.") && !strings.Contains(words[at+1], "/") {
		return words[at+1], nil
	}
	return "", errors.Join(fmt.Errorf("%s is not a k3s that runs on this device", file), err)
}

func (d *driver) programComponent() sdk.Component {
	return follow(programName, planWith(d.planProgram), membershipName)
}

func (d *driver) planProgram(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	c, err := d.choose(ctx, host, r)
	switch {
	case err != nil:
		return plan.Step{}, err
	case c.path == "" && c.refusal != nil:
		return plan.Refuse("%v", c.refusal), nil
	case c.path == "":
		return plan.Report(sdk.Waiting("%s", c.caveat)), nil
	}
	if err := host.Watch.Paths(ctx, binDir); err != nil {
		return plan.Step{}, err
	}
	for _, link := range [][2]string{{"k3s", c.path}, {"kubectl", "k3s"}, {"crictl", "k3s"}, {"ctr", "k3s"}} {
		name, target := path.Join(binDir, link[0]), link[1]
		if now, _ := os.Readlink(host.Path(name)); now != target {
			return plan.Fix(func() error {
				return store.Relink(host.Path(name), target)
			}, "%s does not lead to %s", name, target), nil
		}
	}
	if unpacked, _ := host.ReadFile(ctx, unpackedFile); string(unpacked) != c.version {
		return plan.Fix(func() error { return unpack(ctx, host, c.program) }, "k3s %s is not unpacked", c.version), nil
	}
	return d.planKeeping(ctx, host, r, c)
}

// unpack has k3s unpack itself afresh, and syncs the result. Left to itself it
// trusts files that a power cut has emptied, and keeps every earlier release's.
func unpack(ctx context.Context, host *sdk.Host, p program) error {
	if err := errors.Join(durable.Remove(host.Path(unpackedFile)), stop(ctx, host)); err != nil {
		return err
	}
	if err := errors.Join(store.Erase(host, unpackedDir), durable.MkdirAll(host.Path(unpackedDir), 0o755)); err != nil {
		return err
	}
	if _, err := run(ctx, host, p.path, "kubectl", "version", "--client"); err != nil {
		return fmt.Errorf("%s must have room, and allow execution: %w", dataDir, err)
	}
	if err := syncDisk(host, unpackedDir); err != nil {
		return err
	}
	return host.WriteFile(unpackedFile, []byte(p.version), 0o644)
}

// syncDisk flushes the filesystem that contains a folder, since k3s syncs none of its files.
func syncDisk(host *sdk.Host, dir string) error {
	return store.WithFile(host.Path(dir), func(folder *os.File) error { return unix.Syncfs(int(folder.Fd())) })
}

// planKeeping keeps a copy of the image's binary on a device that has OS slots,
// for the next slot's trial, and no binary that is of no more use.
func (d *driver) planKeeping(ctx context.Context, host *sdk.Host, r joinState, c choice) (plan.Step, error) {
	_, err := host.Facts.Output(ctx, sdk.Slot, sdk.OutputOnTrial)
	if kept := keptProgram(c.version); err == nil && !exists(host, kept.path) {
		return plan.Fix(func() error {
			staged := host.Path(path.Join(releasesDir, ".copy"))
			if err := errors.Join(store.CopySynced(host.Path(c.path), staged),
				os.Chmod(staged, 0o755), durable.Sync(staged)); err != nil {
				return err
			}
			return durable.Rename(staged, host.Path(kept.path))
		}, "there is no copy of k3s %s for the next upgrade to start from", c.version), nil
	}
	entries, _ := os.ReadDir(host.Path(releasesDir)) // there need be none
	for _, entry := range entries {
		name := entry.Name()
		if name[0] != '.' && !slices.Contains([]string{c.version, r.Settings.Version, d.config.Download.Version}, name) {
			return plan.Fix(func() error {
				return durable.Remove(host.Path(keptProgram(name).path))
			}, "k3s %s is of no more use", name), nil
		}
	}
	return plan.Report(sdk.Ready().WithOutput(sdk.OutputVersion, c.version)), sdk.IgnoreNotFound(err)
}
