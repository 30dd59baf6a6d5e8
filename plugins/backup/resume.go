package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	resumeName = "backup-resume"
	// pausedFile lists the containers that may be paused, for a plugin that is killed meanwhile.
	pausedFile = runDir + "/paused.json"
	// pauseLock is held for the pause alone, so that no pod waits for the rest of a backup.
	pauseLock = runDir + "/pause-lock"
	// ctrWithin is ample for one container, and less than the host's wait for a call that it has cancelled.
	ctrWithin = 5 * time.Second
)

// resumeComponent needs neither the API nor a repository, since either may be gone by then.
func resumeComponent() sdk.Component { return plan.Planner(planResume).BestEffort(resumeName) }

func planResume(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	paused, err := store.ReadJSON[[]string](ctx, host, pausedFile)
	if len(paused) == 0 {
		return plan.Done(), err
	}
	return plan.Fix(func() error {
		return withLock(ctx, host, pauseLock, func() error { return resume(ctx, host) })
	}, "containers are paused for a backup"), nil
}

// watchdog resumes containers once its input ends or its time is up.
const watchdog = `seconds=$1 containers=$2; shift 2; timeout -s KILL "$seconds" cat; ` +
	`for id in $containers; do timeout -s KILL 5 ctr "$@" resume "$id"; done`

// startWatchdog is for a plugin that is killed or hangs, and that the host does not start again.
// So it is in a session of its own, and not one of the host's Programs, which end with their call.
func startWatchdog(host *sdk.Host, containers []string, limit time.Duration) (dismiss func(), _ error) {
	args := []string{"-c", watchdog, "sh", fmt.Sprintf("%.0f", limit.Seconds()), strings.Join(containers, " ")}
	command := exec.CommandContext(context.Background(), "sh", append(args, ctrOptions(host)...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, inputErr := command.StdinPipe() // it closes when this process ends
	if err := cmp.Or(inputErr, command.Start()); err != nil {
		return nil, fmt.Errorf("start what resumes the pods if this plugin is killed: %w", err)
	}
	return func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // its time may have been up
		_ = command.Wait()                                      // it was killed
	}, nil
}

// resume needs nothing of the host, so it also works once the call has been cancelled.
func resume(ctx context.Context, host *sdk.Host) error {
	var containers []string
	content, err := os.ReadFile(host.Path(pausedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err := cmp.Or(err, json.Unmarshal(content, &containers)); err != nil {
		return err
	}
	for _, id := range containers {
		err = errors.Join(err, ctr(context.WithoutCancel(ctx), host, "resume", id))
	}
	if err == nil {
		return durable.Remove(host.Path(pausedFile))
	}
	// That is also the answer for a container that has ended, or that was never paused.
	tasks, listErr := ctrOutput(context.WithoutCancel(ctx), host, "list")
	for line := range strings.Lines(tasks) {
		// That is PAUSED or PAUSING.
		if strings.Contains(line, " PAUS") && slices.Contains(containers, strings.Fields(line)[0]) {
			return err
		}
	}
	if listErr != nil {
		return listErr
	}
	return durable.Remove(host.Path(pausedFile))
}

func ctr(ctx context.Context, host *sdk.Host, action, container string) error {
	_, err := ctrOutput(ctx, host, action, container)
	return err
}

func ctrOutput(ctx context.Context, host *sdk.Host, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, ctrWithin)
	defer cancel()
	out, err := exec.CommandContext(ctx, "ctr", append(ctrOptions(host), args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("ctr tasks %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(string(out)))
	}
	return string(out), nil
}

func ctrOptions(host *sdk.Host) []string {
	return []string{"--address", host.Path(wellknown.RuntimeSocket), "--namespace", "k8s.io", "tasks"}
}
