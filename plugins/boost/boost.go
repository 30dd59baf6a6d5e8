// Package boost widens a board's cpusets while the node starts, and puts them
// back when it has started, has failed to, or has run out of time.
package boost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

// stateFile is in memory, as the cpusets are: a reboot restores both.
const stateFile = sdk.RunDir + "/boost.json"

type config struct {
	Cgroups []string      `toml:"cgroups" doc:"The cgroups whose cpusets to widen, as paths below the top of the cpuset hierarchy, such as \"system.slice\". Their ancestors are widened too. Name those that contain Keelson, containerd and the kubelet. Required."`
	CPUs    string        `toml:"cpus" doc:"The CPUs to add, such as \"0-3\". Leave out those that do real-time work. By default, all that are online."`
	Limit   time.Duration `toml:"limit" doc:"The longest time that the cpusets stay widened."`
}

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	if len(c.Cgroups) == 0 {
		problems.Add("cgroups", `must name a cgroup, such as ["system.slice"]`)
	}
	for i, name := range c.Cgroups {
		name = strings.Trim(name, "/")
		if !filepath.IsLocal(name) || filepath.Clean(name) == "." || strings.HasPrefix(name, "sys/fs/cgroup") {
			problems.Add(fmt.Sprint("cgroups.", i), "must be a path below the top of the hierarchy, such as system.slice")
		}
	}
	if _, err := parseCPUs(c.CPUs); err != nil {
		problems.Add("cpus", "%v", err)
	}
	if c.Limit <= 0 {
		problems.Add("limit", "must be more than 0")
	}
	return problems.Err()
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:      "boost",
		Summary:   "Widens cpusets while the node starts",
		Stateless: true,
		Defaults:  config{Limit: 5 * time.Minute},
		Components: func(_ *sdk.Setup, c config) ([]sdk.Component, error) {
			return []sdk.Component{{
				Name: "boost", BestEffort: true,
				// What starts later inherits the wider sets, and sizes its pools by them.
				Before: []string{sdk.Identity, sdk.Runtime}, Stall: 10 * time.Second,
				Apply: c.apply, Check: c.check,
				Stop: func(_ context.Context, host *sdk.Host) error { return end(host, "it was stopped") },
			}}, nil
		},
	}
}

// state is that of this boot's one boost.
type state struct {
	// Host is the process that began it, and Uptime when.
	Host   int           `json:"host"`
	Uptime time.Duration `json:"uptime"`
	// Changes are by folder, as a device path.
	Changes map[string]change `json:"changes"`
	// Widened and Ended say how far it has come.
	Widened  bool     `json:"widened"`
	Ended    bool     `json:"ended"`
	Warnings []string `json:"warnings"`
}

func readState(host *sdk.Host) (*state, error) {
	data, err := os.ReadFile(host.Path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("read %s; a reboot restores the cpusets: %w", stateFile, err)
	}
	return &s, nil
}

func (s *state) save(host *sdk.Host) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return host.WriteFile(stateFile, data, 0o600)
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every supported kernel has it
	return time.Duration(now.Nano())
}

// whyOver is empty while the boost should last.
func (c config) whyOver(ctx context.Context, host *sdk.Host, s *state) (string, error) {
	switch {
	case s.Host != os.Getppid():
		return "the host that began it is gone", nil
	case uptime()-s.Uptime >= c.Limit:
		return "it has lasted " + c.Limit.String(), nil
	}
	switch readiness, err := host.Facts.Readiness(ctx); {
	case readiness.Ready:
		return "the device is ready", nil
	case readiness.Failed:
		return "the device cannot get ready: " + readiness.Reason, nil
	default:
		return "", err
	}
}

func (c config) apply(ctx context.Context, host *sdk.Host) error {
	s, err := readState(host)
	if err == nil && s == nil {
		s, err = c.begin(host)
	}
	if err != nil || s.Ended {
		return err
	}
	if why, err := c.whyOver(ctx, host, s); err != nil {
		return err
	} else if why != "" {
		return end(host, why)
	} else if s.Widened {
		return nil
	}
	if err := widen(host, s.Changes); err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("there was no boost: %v", err))
		return errors.Join(s.save(host), end(host, err.Error()))
	}
	host.Log.Info("widened the cpusets", "count", len(s.Changes))
	s.Widened = true
	return s.save(host)
}

// begin saves the original cpusets before anything changes.
func (c config) begin(host *sdk.Host) (*state, error) {
	s := &state{Host: os.Getppid(), Uptime: uptime()}
	var err error
	if s.Changes, s.Warnings, err = c.plan(host); err != nil {
		return nil, err
	}
	s.Ended = len(s.Changes) == 0
	return s, s.save(host)
}

func end(host *sdk.Host, why string) error {
	s, err := readState(host)
	if s == nil || s.Ended {
		return err
	}
	if err := restore(host, s.Changes); err != nil {
		return err
	}
	host.Log.Info("restored the cpusets", "because", why)
	s.Ended = true
	return s.save(host)
}

func (c config) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	s, err := readState(host)
	if err != nil {
		return sdk.Status{}, err
	} else if s == nil || (!s.Widened && !s.Ended) {
		return sdk.Drifted("the cpusets have not been widened"), nil
	}
	status := sdk.Status{Ready: true, Warnings: s.Warnings}
	if s.Ended {
		return status, nil
	}
	if why, err := c.whyOver(ctx, host, s); err != nil {
		return sdk.Status{}, err
	} else if why != "" {
		return sdk.Drifted("the boost is over: %s", why), nil
	}
	return status.WithRecheck(max(s.Uptime+c.Limit-uptime(), time.Millisecond)), nil
}
