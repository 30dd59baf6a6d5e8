package plugintest

import (
	"strings"

	"keelson.dev/keelson/sdk"
)

// Result is how a command ended.
type Result struct {
	// Stdout and Stderr are all that it printed.
	Stdout, Stderr string
	// Err is what its Run returned.
	Err error
}

// Run runs "keelson COMMAND ARGS…" with no input, and returns its standard output.
func (d *Device) Run(command string, args ...string) string {
	d.t.Helper()
	result := d.TryRun("", command, args...)
	d.must("keelson "+command, result.Err)
	return result.Stdout
}

// TryRun is Run for a command that takes input or may fail.
func (d *Device) TryRun(input, command string, args ...string) Result {
	d.t.Helper()
	var (
		stdout, stderr strings.Builder
		err            error
	)
	run := d.command(command).Run
	d.TrackFiles(func() {
		err = run(d.Context, d.Host(), sdk.Invocation{
			Args: args, Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
		})
	})
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Err: err}
}

func (d *Device) command(name string) sdk.Command {
	d.t.Helper()
	var names []string
	for _, component := range d.components {
		for _, command := range component.Commands {
			if command.Name == name {
				return command
			}
			names = append(names, command.Name)
		}
	}
	d.t.Fatalf("plugin %s has described no command %q, only [%s]", d.Info.Name, name, strings.Join(names, ", "))
	return sdk.Command{}
}
