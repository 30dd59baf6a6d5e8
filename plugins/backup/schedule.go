package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	bootFile = runDir + "/boot.json"
	// afterStart keeps a backup that is due out of the boot's way.
	afterStart = 10 * time.Minute
	// afterFailure is long enough for another machine's lock to count as stale.
	afterFailure = staleAfter + time.Minute
)

// moment is a reading of both clocks. Uptime never steps, but means nothing in another boot.
type moment struct {
	Time   time.Time     `json:"time"`
	Boot   string        `json:"boot,omitempty"`
	Uptime time.Duration `json:"uptime,omitempty"`
}

func uptime(host *sdk.Host) (time.Duration, error) {
	text, err := os.ReadFile(host.Path("/proc/uptime"))
	if err != nil {
		return 0, err
	}
	seconds, _, _ := strings.Cut(string(text), " ")
	return time.ParseDuration(seconds + "s")
}

func readClocks(ctx context.Context, host *sdk.Host) (moment, error) {
	self, selfErr := host.Facts.Node(ctx)
	up, err := uptime(host)
	return moment{time.Now().Round(0), self.BootID, up}, errors.Join(selfErr, err)
}

// since returns the time that has passed since an earlier moment. If the calendar puts that within this boot,
// which has run for so long, it is wrong, and only the least that can have passed is known.
func (m moment) since(earlier moment, running time.Duration) (_ time.Duration, known bool) {
	if m.Boot == earlier.Boot {
		return m.Uptime - earlier.Uptime, true
	}
	passed := m.Time.Sub(earlier.Time)
	return max(passed, running), passed >= running
}

// boot is how the backups have gone since the device started. Its times are uptimes.
type boot struct {
	Started time.Duration `json:"started"`
	// Problem is what went wrong with the attempt that ended at Tried.
	Problem string        `json:"problem,omitempty"`
	Tried   time.Duration `json:"tried,omitempty"`
}

func (n node) scheduleComponent() sdk.Component {
	component := plan.Planner(n.planSchedule).BestEffort(sdk.Backup, sdk.KubernetesAPI)
	component.Reads = []sdk.Rule{{APIGroups: []string{""}, Resources: []string{"namespaces", "persistentvolumes"}}}
	return component
}

func (n node) planSchedule(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, stateErr := readState(ctx, host)
	b, bootErr := store.ReadJSON[boot](ctx, host, bootFile)
	now, clockErr := readClocks(ctx, host)
	held := n.requireUnmetered(ctx, host)
	if err := errors.Join(stateErr, bootErr, clockErr); err != nil {
		return plan.Step{}, err
	}
	left, status := n.assess(s.Last, b, now)
	status = sdk.All(status, n.reported(s.Last, b, now))
	if len(s.Occupied) > 0 {
		status = status.WithWarning("the restore has kept what this device had in %s", kubeobject.Enumerate(s.Occupied))
	}
	switch {
	case b.Started == 0:
		start := func() error { return store.WriteJSON(host, bootFile, boot{Started: now.Uptime}) }
		return plan.Fix(start, "the schedule has not begun in this boot"), nil
	case left > 0:
		return plan.Report(status.WithRecheck(left)), nil
	case held != nil:
		return plan.Report(status.WithWarning("a backup is due, but %v", held)), nil
	default:
		step := plan.Fix(func() error { return n.takeDue(ctx, host, s.Last.Number) }, "backup %d is due", s.Last.Number+1)
		step.Status.Warnings = status.Warnings
		return step, nil
	}
}

// assess returns the time until the next backup, and the warnings.
func (n node) assess(last lastBackup, b boot, now moment) (time.Duration, sdk.Status) {
	status, running := sdk.Ready(), now.Uptime-b.Started
	left := min(n.Every, afterStart) - running
	if last.Repository != n.repositoryName() {
		if running > n.tooOld() {
			status = status.WithWarning("this node has no backup in %s", n.repositoryName())
		}
	} else {
		age, known := now.since(last.Began, running)
		if known {
			left = max(left, n.Every-age)
		}
		if age > n.tooOld() {
			status = status.WithWarning("the last good backup, number %d, is older than %s", last.Number, n.tooOld())
		}
		if len(last.Changing) > 0 {
			status = status.WithWarning("%s", changingWarning(last.Changing))
		}
	}
	if b.Problem != "" {
		status = status.WithWarning("%s", b.Problem)
	}
	if b.Tried != 0 {
		// This also leaves a gap between backups that take longer than the time between them.
		left = max(left, b.Tried+min(n.Every, afterFailure)-now.Uptime)
	}
	return left, status
}

// reported has the facts for the device's reports.
func (n node) reported(last lastBackup, b boot, now moment) sdk.Status {
	status, age, state := sdk.Ready(), now.Uptime-b.Started, "none"
	if last.Repository == n.repositoryName() {
		began := last.Began.Time
		if age, _ = now.since(last.Began, age); now.Boot == last.Began.Boot {
			began = now.Time.Add(-age) // the clock may have been set since
		}
		status, state = status.WithReported("backup_time", began.UTC().Truncate(time.Minute).Format(time.RFC3339)), "ok"
	}
	if age > n.tooOld() {
		state = "overdue"
	} else if b.Problem != "" {
		state = "failed"
	}
	return status.WithReported("backup", state)
}

func changingWarning(folders []string) string {
	return fmt.Sprintf("the last backup may be inconsistent for %s, which changed while being read; "+
		"a longer plugins.backup.pause holds the pods of a local volume still", kubeobject.Enumerate(folders))
}

// takeDue leaves a failure to the status and the schedule, since the host would try again too soon.
func (n node) takeDue(ctx context.Context, host *sdk.Host, after int) error {
	return exclusively(ctx, host, func() error {
		if s, err := readState(ctx, host); err != nil || s.Last.Number != after {
			return err // "keelson backup now" has just made one
		}
		_, problem := n.take(ctx, host, takeOptions{})
		if problem != nil && ctx.Err() == nil {
			host.Log.Warn("a backup went wrong", "cause", problem)
		}
		return noteAttempt(ctx, host, problem)
	})
}

func noteAttempt(ctx context.Context, host *sdk.Host, problem error) error {
	b, err := store.ReadJSON[boot](ctx, host, bootFile)
	now, clockErr := uptime(host)
	if err := errors.Join(ctx.Err(), err, clockErr); err != nil {
		return err
	}
	if b.Problem, b.Tried = "", now; problem != nil {
		b.Problem = problem.Error()
	}
	return store.WriteJSON(host, bootFile, b)
}
