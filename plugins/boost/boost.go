// Package boost widens a board's cpusets while the node starts, and puts them
// back when it has started, has failed to, or has had its time.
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

// recordFile is in memory, as the cpusets are: a reboot restores both.
const recordFile = sdk.RunDir + "/boost.json"

type config struct {
	Cgroups []string      `toml:"cgroups" doc:"The cgroups to widen, such as system.slice. Their ancestors are widened with them."`
	CPUs    string        `toml:"cpus" doc:"The CPUs to add, such as 0-3. Empty means all."`
	Limit   time.Duration `toml:"limit" doc:"The longest that a boost lasts."`
}

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	if len(c.Cgroups) == 0 {
		problems.Add("cgroups", `must name a cgroup, such as ["system.slice"]`)
	}
	for i, name := range c.Cgroups {
		if name = strings.Trim(name, "/"); !filepath.IsLocal(name) || filepath.Clean(name) == "." || strings.HasPrefix(name, "sys/fs/cgroup") {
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
		Name:     "boost",
		Summary:  "Widens cpusets while the node starts",
		Defaults: config{Limit: 5 * time.Minute},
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

// record is this boot's one boost.
type record struct {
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

func readRecord(host *sdk.Host) (*record, error) {
	data, err := os.ReadFile(host.Path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("read %s; a reboot restores the cpusets: %w", recordFile, err)
	}
	return &r, nil
}

func (r *record) save(host *sdk.Host) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return host.WriteFile(recordFile, data, 0o600)
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every supported kernel has it
	return time.Duration(now.Nano())
}

// whyOver is empty while the boost should last.
func (c config) whyOver(ctx context.Context, host *sdk.Host, r *record) (string, error) {
	switch {
	case r.Host != os.Getppid():
		return "the host that began it is gone", nil
	case uptime()-r.Uptime >= c.Limit:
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
	r, err := readRecord(host)
	if err == nil && r == nil {
		r, err = c.begin(host)
	}
	if err != nil || r.Ended {
		return err
	}
	if why, err := c.whyOver(ctx, host, r); err != nil {
		return err
	} else if why != "" {
		return end(host, why)
	} else if r.Widened {
		return nil
	}
	if err := widen(host, r.Changes); err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("there was no boost: %v", err))
		return errors.Join(r.save(host), end(host, err.Error()))
	}
	host.Log.Info("widened the cpusets", "count", len(r.Changes))
	r.Widened = true
	return r.save(host)
}

// begin puts the way back on record before anything changes.
func (c config) begin(host *sdk.Host) (*record, error) {
	r := &record{Host: os.Getppid(), Uptime: uptime()}
	var err error
	if r.Changes, r.Warnings, err = c.plan(host); err != nil {
		return nil, err
	}
	r.Ended = len(r.Changes) == 0
	return r, r.save(host)
}

func end(host *sdk.Host, why string) error {
	r, err := readRecord(host)
	if r == nil || r.Ended {
		return err
	}
	if err := restore(host, r.Changes); err != nil {
		return err
	}
	host.Log.Info("restored the cpusets", "because", why)
	r.Ended = true
	return r.save(host)
}

func (c config) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	r, err := readRecord(host)
	if err != nil {
		return sdk.Status{}, err
	} else if r == nil || (!r.Widened && !r.Ended) {
		return sdk.Drifted("the cpusets have not been widened"), nil
	}
	status := sdk.Status{Ready: true, Warnings: r.Warnings}
	if r.Ended {
		return status, nil
	}
	if why, err := c.whyOver(ctx, host, r); err != nil {
		return sdk.Status{}, err
	} else if why != "" {
		return sdk.Drifted("the boost is over: %s", why), nil
	}
	return status.WithRecheck(max(r.Uptime+c.Limit-uptime(), time.Millisecond)), nil
}
