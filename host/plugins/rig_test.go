package plugins_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

func TestMain(m *testing.M) {
	misbehave.Main()
	if len(os.Args) == 4 && os.Args[1] == "-be-host" {
		beHost(os.Args[2], os.Args[3])
	}
	os.Exit(m.Run())
}

// rig is a supervisor that never retries, unless a test says so.
type rig struct {
	*testing.T
	*plugins.Supervisor
	options plugins.Options
	log     *logBuffer
	changes chan string
}

func newRig(t *testing.T, adjust ...func(*plugins.Options)) *rig {
	t.Helper()
	t.Parallel()
	return newSerialRig(t, adjust...)
}

func newSerialRig(t *testing.T, adjust ...func(*plugins.Options)) *rig {
	t.Helper()
	r := &rig{T: t, log: &logBuffer{}, changes: make(chan string, 10000)}
	r.options = plugins.Options{
		Dir: t.TempDir(), RunDir: misbehave.RunDir(t), Workstation: true,
		Log:     hclog.New(&hclog.LoggerOptions{Output: r.log, DisableTime: true}),
		Changed: func(name string) { r.changes <- name },
		Timing:  plugins.Timing{Poll: 20 * time.Millisecond, FirstRetry: time.Hour, LastRetry: time.Hour},
	}
	for _, change := range adjust {
		change(&r.options)
	}
	var err error
	r.Supervisor, err = plugins.NewSupervisor(r.options)
	r.ok(err)
	t.Cleanup(r.Close)
	return r
}

func retrying(o *plugins.Options) {
	o.Timing.FirstRetry, o.Timing.LastRetry = 10*time.Millisecond, 50*time.Millisecond
}

func (r *rig) start(name string, behaviour misbehave.Behaviour) *plugins.Process {
	misbehave.Install(r, r.options.Dir, name, behaviour)
	return r.Start(name, plugins.Limits{})
}

func (r *rig) describe(process *plugins.Process, config string) sdk.Component {
	r.Helper()
	components, err := process.Describe(r.Context(), &sdk.Setup{Root: r.options.Dir, Config: json.RawMessage(config)})
	r.ok(err)
	return components[0]
}

func (r *rig) output(component sdk.Component, key string) string {
	r.Helper()
	status, err := component.Check(r.Context(), &sdk.Host{})
	r.ok(err)
	return status.Outputs[key]
}

func (r *rig) childOf(component sdk.Component) int {
	r.Helper()
	pid, err := strconv.Atoi(r.output(component, "child"))
	if err != nil || !misbehave.Alive(pid) {
		r.Fatalf("the plugin has no child: %d, %v", pid, err)
	}
	return pid
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// down checks that an error and the status blame the plugin in the same sentence.
func (r *rig) down(process *plugins.Process, err error, want string) {
	r.Helper()
	status := process.Status()
	if !errors.Is(err, plugins.ErrDown) || err.Error() != status.Fault {
		r.Fatalf("got error %v with fault %q, want both the same and ErrDown", err, status.Fault)
	}
	if !strings.HasPrefix(status.Fault, "plugin "+status.Name+" ") || !strings.Contains(status.Fault, want) ||
		strings.Contains(status.Fault, "\n") {
		r.Fatalf("got fault %q, want one line with the plugin's name and %q", status.Fault, want)
	}
	r.Log(status.Fault)
}

// eventually's limit only keeps a failing test from hanging.
func (r *rig) eventually(what string, condition func() bool) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	defer cancel()
	for !condition() {
		if ctx.Err() != nil {
			r.Fatalf("gave up waiting for %s; the log:\n%s", what, r.log)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (r *rig) logged(text string) {
	r.Helper()
	r.eventually("the log to say "+text, func() bool { return strings.Contains(r.log.String(), text) })
}

func (r *rig) dies(pid int) {
	r.Helper()
	r.eventually("process "+strconv.Itoa(pid)+" to die", func() bool { return !misbehave.Alive(pid) })
}

func (r *rig) restarted(process *plugins.Process, oldPID int) {
	r.Helper()
	r.eventually("a restart", func() bool { status := process.Status(); return status.Running && status.PID != oldPID })
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
