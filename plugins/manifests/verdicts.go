package manifests

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// outputWork changes whenever app-store has something new to do.
	outputWork = "work"
	// unsharedRecheck backs up a worker's watch on records that it may not read yet.
	unsharedRecheck = 30 * time.Second
)

// versionsComponent only watches. app-store reads its output, and so is applied afresh for each change: at once,
// however many there have been, and even in the middle of a long transfer.
func (a *apps) versionsComponent() sdk.Component {
	return sdk.Component{
		Name: versionsName, Needs: []string{sdk.KubernetesAPI}, BestEffort: true, Commands: []sdk.Command{a.command()},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			cluster, err := readCluster(ctx, host)
			if !a.isControlPlane() && isUnshared(err) {
				return sdk.Ready().WithRecheck(unsharedRecheck), nil
			} else if err != nil {
				return sdk.Status{}, err
			}
			verdicts, status, err := a.judge(ctx, host, cluster)
			work := cluster.Cluster + " " + cluster.resourceVersion
			for _, v := range verdicts {
				work += " " + v.what
			}
			status.Warnings = warningsOf(cluster)
			status = a.reported(status, cluster)
			return status.WithOutput(outputWork, sdk.Fingerprint([]byte(work))), err
		},
	}
}

// reported adds what a fleet needs to know before it offers a version to more sites.
func (a *apps) reported(status sdk.Status, cluster records) sdk.Status {
	var untried []string
	for _, name := range slices.Sorted(maps.Keys(a.byName)) {
		if running := a.byName[name].running; running != nil {
			status = status.WithReported(wellknown.ReportedApp+name, running.Number)
			if running.IsBundle() && !running.Is(cluster.Apps[name].Ready) {
				untried = append(untried, name)
			}
		}
	}
	return status.WithReported("apps_on_probation", strings.Join(untried, ","))
}

func (a *apps) isControlPlane() bool { return a.setup.Board.Node.Role == sdk.ControlPlane }

func warningsOf(cluster records) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(cluster.Apps)) {
		if record := cluster.Apps[name]; record.Failure != "" {
			warnings = append(warnings, name+" "+explainFailure(record))
		}
	}
	return warnings
}

// explainFailure is phrased to follow the app's name.
func explainFailure(r history.Record) string {
	if r.Left == nil {
		return "does not get ready, and has no version that it may go back to: " + r.Failure
	}
	return fmt.Sprintf("went back to %s, since %s did not get ready: %s", r.Installed, r.Left, r.Failure)
}

// verdict is a step that follows from how an app is doing.
type verdict struct {
	app, what string
	// change is for the app's record. Without it, the step is to delete pod.
	change func(*history.Record)
	pod    sdk.Object
}

// judge returns the verdicts, and a status that asks for the next look. The host answers only on one node of a cluster.
func (a *apps) judge(ctx context.Context, host *sdk.Host, cluster records) ([]verdict, sdk.Status, error) {
	status := sdk.Ready()
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil || !a.isControlPlane() {
		return nil, status, err
	}
	var verdicts []verdict
	readiness := sync.OnceValues(func() (sdk.Readiness, error) { return host.Facts.Readiness(ctx) })
	for _, name := range slices.Sorted(maps.Keys(a.byName)) {
		j := judgement{host: host, name: name, app: a.byName[name], record: cluster.Apps[name], readiness: readiness}
		if !j.record.Choose(j.image).Is(j.running) {
			continue // another description is coming
		}
		for _, look := range []func(context.Context) error{j.lookAtVersion, j.lookAtLeftovers, j.lookAtStatefulSets} {
			if err := look(ctx); err != nil {
				return nil, status, err
			}
		}
		verdicts, status = append(verdicts, j.verdicts...), sdk.All(status, sdk.Ready().WithRecheck(j.recheck))
	}
	return verdicts, status, nil
}

// judgement is a look at one app.
type judgement struct {
	app
	host   *sdk.Host
	name   string
	record history.Record
	// readiness is the device's, which is asked for once for all apps.
	readiness func() (sdk.Readiness, error)

	verdicts []verdict
	recheck  time.Duration
}

func (j *judgement) decide(change func(*history.Record), format string, args ...any) {
	what := j.name + " " + fmt.Sprintf(format, args...)
	j.verdicts = append(j.verdicts, verdict{app: j.name, what: what, change: change})
}

func askRollout(ctx context.Context, host *sdk.Host, capability string) (rollout wellknown.Rollout, _ error) {
	text, err := host.Facts.Output(ctx, wellknown.Rollouts, capability)
	if err != nil {
		return rollout, sdk.IgnoreNotFound(err)
	}
	return rollout, json.Unmarshal([]byte(text), &rollout)
}

// lookAtVersion never judges a version that has been ready: a slow boot or an outage is not its fault.
func (j *judgement) lookAtVersion(ctx context.Context) error {
	v := j.running
	if v == nil || v.Is(j.record.Ready) {
		return nil
	}
	rollout, err := askRollout(ctx, j.host, rolloutOf(v.ID()))
	failure := fmt.Sprintf("%.600s", rollout.Failure)
	settled := rollout.ReadyFor >= j.settle
	if err == nil && rollout.Ready && !settled && j.record.Ready == nil && !v.IsBundle() {
		// What a device starts with is all that an early install could go back to. It counts as soon as the
		// device is ready, and not before, so that a first boot writes the records once.
		var device sdk.Readiness
		device, err = j.readiness()
		settled = device.Ready
	}
	switch {
	case err != nil || !rollout.Applier:
		return err
	case rollout.Ready && settled:
		j.decide(func(r *history.Record) { r.MarkReady(v) }, "%s is ready", v)
	case rollout.Ready:
		j.recheck = j.settle - rollout.ReadyFor
	case failure == "":
	case rollout.Excluded && !v.IsBundle(): // it was never applied, and its own status says why
	case j.record.Ready != nil:
		j.decide(func(r *history.Record) { r.RollBack(j.image, failure) }, "%s has failed, and is rolled back", v)
	case j.record.Failure == "":
		j.decide(func(r *history.Record) { r.Failure = failure }, "%s has failed", v)
	}
	return nil
}

func (j *judgement) lookAtLeftovers(ctx context.Context) error {
	stillListed := func(name string) bool { return slices.Contains(j.record.Components, name) }
	if !slices.ContainsFunc(j.leftovers, stillListed) {
		return nil
	}
	rollout, err := askRollout(ctx, j.host, j.leftoversRollout())
	if rollout.Applier && rollout.Ready {
		j.decide(func(r *history.Record) { r.Forget(j.leftovers) }, "no longer has %v", j.leftovers)
	}
	return err
}

// carryOut writes all verdicts at once. If the records have changed meanwhile, they are judged again.
func (a *apps) carryOut(ctx context.Context, host *sdk.Host, cluster records, verdicts []verdict) error {
	changed := map[string]history.Record{}
	for _, v := range verdicts {
		host.Log.Info(v.what)
		if v.change == nil {
			options := sdk.DeleteOptions{UID: v.pod.String("metadata", "uid")}
			if err := host.Kube.Delete(ctx, v.pod.Ref(), options); err != nil {
				return err
			}
			continue
		}
		record, begun := changed[v.app]
		if !begun {
			record = cluster.Apps[v.app]
			record.Generation++
		}
		v.change(&record)
		changed[v.app] = record
	}
	if len(changed) == 0 {
		return nil
	}
	return writeRecords(ctx, host, cluster, changed)
}
