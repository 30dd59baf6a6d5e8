package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

// takeovers lists the next steps. Every voter takes them, and the API lets the first one win.
func takeovers(ctx context.Context, host *sdk.Host, v view) (repairs []addonkit.Repair, _ error) {
	verdicts := v.report.Verdicts
	if v.onTrial { // the release before could not lift a taint
		verdicts = nil
	}
	for _, n := range v.nodes {
		if next := n.Next(verdicts); next != n.Stage {
			if next > n.Stage && n.hasTaint(outOfServiceTaint) {
				continue // an operator has been faster
			}
			repairs = append(repairs, moveTo(host, n, next))
		} else if n.Stage == protocol.OutOfService {
			more, err := release(ctx, host, n)
			if err != nil {
				return nil, err
			}
			repairs = append(repairs, more...)
		}
	}
	return repairs, nil
}

// moveTo changes the Node only if it is as it was read. So it fails if the kubelet has reported a new boot meanwhile.
func moveTo(host *sdk.Host, n node, stage protocol.Stage) addonkit.Repair {
	taints := slices.DeleteFunc(n.Objects("spec", "taints"), func(t sdk.Object) bool {
		return stageOf(t) != protocol.InService
	})
	add := func(key string) {
		taints = append(taints, sdk.Object{
			"key": key, "value": taintPrefix + n.Boot, "effect": "NoExecute", "timeAdded": timestamp(),
		})
	}
	problem := "node %s has booted again, and is still tainted"
	if stage >= protocol.Marked {
		problem = "node %s has stopped, and is not marked"
		add(markTaint)
	}
	if stage == protocol.OutOfService {
		problem = "node %s has stopped, and is still in service"
		add(outOfServiceTaint)
	}
	return addonkit.PatchRepair(host, n.Ref(), unlessChanged(n.Object, sdk.Object{"spec": sdk.Object{"taints": taints}}),
		problem, n.name)
}

func unlessChanged(object, change sdk.Object) sdk.Object {
	change.Set(object.String("metadata", "resourceVersion"), "metadata", "resourceVersion")
	return change
}

// timestamp is only for people to read.
func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }

func applyTakeovers(ctx context.Context, host *sdk.Host) error {
	v, err := look(ctx, host)
	if err != nil {
		return err
	}
	repairs, err := takeovers(ctx, host, v)
	for _, repair := range repairs {
		host.Log.Info("taking a step", "because", repair.Problem)
		// Another voter, or the node itself, has been faster. Check looks again.
		if failure := repair.Fix(ctx); !errors.Is(failure, sdk.ErrConflict) && sdk.IgnoreNotFound(failure) != nil {
			err = errors.Join(err, fmt.Errorf("%s, and the repair failed: %w", repair.Problem, failure))
		}
	}
	return err
}

func checkTakeovers(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	v, err := look(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	repairs, err := takeovers(ctx, host, v)
	var records []protocol.Record
	for _, n := range v.nodes {
		records = append(records, n.Record)
	}
	return addonkit.Drift(repairs).WithOutput("revision", digest(records)), err
}
