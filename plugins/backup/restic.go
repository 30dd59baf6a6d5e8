package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// restic's exit statuses, and timeout's.
const (
	exitUnreadFiles   = 3
	exitNoRepository  = 10
	exitLocked        = 11
	exitWrongPassword = 12
	exitTimedOut      = 124
)

// launcher takes the environment from standard input, which no other user can see, and runs its arguments.
// It joins the two outputs, since the host keeps only the end of standard error.
const launcher = `exec 2>&1; while IFS= read -r variable; do export "$variable"; done; ` +
	`[ -z "$DISK_LABEL" ] || mount -o nosuid,nodev,noexec "LABEL=$DISK_LABEL" "$DISK_MOUNT" || exit 1; exec "$@"`

// answerSeconds ends a question to a server that is down, which restic would repeat for a quarter of an hour.
const answerSeconds = "60"

// repository runs restic, for the length of one call from the host.
type repository struct {
	location
	host *sdk.Host
	// name is for messages.
	name                 string
	environment, options []string
}

func (n node) open(host *sdk.Host) (r repository, err error) {
	const cacheDir, mountDir = dataDir + "/cache", runDir + "/disk"
	r = repository{host: host, name: n.repositoryName()}
	if r.location, err = n.location(); err != nil {
		return r, err
	}
	password, err := n.password().read(host)
	if err != nil {
		return r, err
	}
	address := r.address
	switch r.kind {
	case onS3:
		// restic repeats a request itself, and then says why.
		r.options = []string{"--option", "s3.retries=1"}
		r.environment, err = n.S3.environment(host)
	case onSFTP:
		r.options, err = n.SFTP.sshOptions(host)
	case onDisk:
		address, err = host.Path(path.Join(mountDir, address)), durable.MkdirAll(host.Path(mountDir), 0o700)
		r.environment = []string{"DISK_LABEL=" + r.label, "DISK_MOUNT=" + host.Path(mountDir)}
	case inFolder:
		address, err = host.Path(address), requireMounted(host, address)
	}
	r.environment = append(r.environment, "RESTIC_REPOSITORY="+address, "RESTIC_PASSWORD="+password,
		"RESTIC_CACHE_DIR="+host.Path(cacheDir), "TMPDIR="+host.Path(dataDir))
	return r, cmp.Or(err, durable.MkdirAll(host.Path(dataDir), 0o700))
}

// requireMounted keeps the bare folder of a disk that is missing from passing for an empty repository.
func requireMounted(host *sdk.Host, folder string) error {
	mounts, err := mounttable.Read(host)
	if _, separate := separateMount(mounts, folder); err == nil && !separate {
		return fmt.Errorf("the repository %s is on the system's own disk or in memory: mount another filesystem there",
			folder)
	}
	return err
}

// ask runs a command that only reads a few small files of the repository.
func (r repository) ask(ctx context.Context, args ...string) (output, error) {
	return r.call(ctx, []string{"timeout", answerSeconds}, append(args, "--no-lock", "--no-cache"))
}

// run runs a command of any length, behind the node's workloads.
func (r repository) run(ctx context.Context, args ...string) (output, error) {
	out, err := r.call(ctx, []string{"nice"}, args)
	if exitStatus(err) == exitLocked {
		if err = r.clearStaleLocks(ctx); err == nil {
			return r.call(ctx, []string{"nice"}, args)
		}
	}
	return out, err
}

func (r repository) call(ctx context.Context, wrapper, args []string) (output, error) {
	line := slices.Concat([]string{"sh", "-c", launcher, "sh"}, wrapper, []string{"restic", "--json", "--quiet"},
		r.options, args)
	if r.kind == onDisk {
		// The mount ends with its namespace, however restic ends.
		line = append([]string{"unshare", "--mount", "--propagation", "slave"}, line...)
	}
	out, err := r.host.Programs.Run(ctx, sdk.Program{
		Name: line[0], Args: line[1:], Input: []byte(strings.Join(r.environment, "\n") + "\n"),
	})
	if exit, exited := errors.AsType[*sdk.ExitError](err); exited {
		return out, r.explain(args[0], exit, out)
	} else if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return out, err
}

// failure is restic's exit with a status other than 0.
type failure struct {
	status int
	text   string
}

func (f failure) Error() string { return f.text }

func exitStatus(err error) int {
	f, _ := errors.AsType[failure](err)
	return f.status
}

func (r repository) explain(command string, exit *sdk.ExitError, out output) failure {
	said := output(exit.Stderr + "\n" + string(out)).complaints()
	switch exit.Code {
	case exitWrongPassword:
		return failure{exit.Code, fmt.Sprintf("the password does not open the repository %s: "+
			"give this device's drop-in the one that it was made with", r.name)}
	case exitTimedOut:
		return failure{exit.Code, fmt.Sprintf("the repository %s has not answered in %s s: %s", r.name, answerSeconds, said)}
	}
	return failure{exit.Code, fmt.Sprintf("restic %s failed on the repository %s: %s", command, r.name, said)}
}

// output is what restic printed: lines of JSON, and among them warnings as text.
type output []byte

// message is one of those lines.
type message struct {
	Type       string `json:"message_type"`
	Message    string
	Error      struct{ Message string }
	SnapshotID string `json:"snapshot_id"`
}

func (o output) messages() (all []message) {
	for line := range bytes.Lines(o) {
		var m message
		if json.Unmarshal(line, &m) != nil {
			m = message{Message: string(line)}
		}
		all = append(all, m)
	}
	return all
}

// complaints returns the first and the last few, on one line.
func (o output) complaints() string {
	const lines, width = 2, 200
	var said []string
	for _, m := range o.messages() {
		text := fmt.Sprintf("%.*s", width, strings.Join(strings.Fields(m.Message+m.Error.Message), " "))
		// restic acknowledges a signal in a line with a code for terminals.
		if text != "" && !strings.Contains(text, "\x1b") && !slices.Contains(said, text) {
			said = append(said, text)
		}
	}
	if len(said) > 2*lines {
		said = slices.Delete(said, lines, len(said)-lines)
	}
	return cmp.Or(strings.Join(said, "; "), "it gave no cause")
}

// decodeLast decodes the JSON value that follows any warnings.
func decodeLast[T any](o output) (value T, err error) {
	start := max(bytes.LastIndex(o, []byte("\n[")), bytes.LastIndex(o, []byte("\n{")))
	if err := json.NewDecoder(bytes.NewReader(o[start+1:])).Decode(&value); err != nil {
		return value, fmt.Errorf("restic's answer is not what version 0.17 and later print: %w", err)
	}
	return value, nil
}
