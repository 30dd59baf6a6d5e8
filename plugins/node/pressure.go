package node

import (
	"context"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	spaceName    = "node-disk-space"
	pressureName = "node-pressure"
	// spacePeriod is short, since etcd stops at its first write to a full disk.
	spacePeriod = 10 * time.Second
)

// Nothing needs these two: the kubelet has to start in order to make room. They
// report drift, which no Apply repairs, so that they are named before their symptoms.

func spaceComponent() sdk.Component {
	return sdk.Component{Name: spaceName, Needs: []string{pathsName}, Check: checkSpace}
}

func checkSpace(_ context.Context, host *sdk.Host) (sdk.Status, error) {
	all, err := spaces(host)
	for _, s := range all {
		switch {
		case s.refusal != nil: // node-disk names it
		case s.outOfInodes:
			return sdk.Drifted(`the disk that holds %s has no inodes left: `+
				`delete files there ("du --inodes -x" finds them)`,
				s.folder).WithRecheck(time.Second), nil
		case s.free < fullBelow:
			return sdk.Drifted(`the disk that holds %s is full: delete files there ("du -x" finds them)`,
				s.folder).WithRecheck(time.Second), nil
		}
	}
	return sdk.Ready().WithRecheck(spacePeriod), err
}

func pressureComponent() sdk.Component {
	return sdk.Component{
		Name:  pressureName,
		Needs: []string{registrationName},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return checkNode(ctx, host, func(node sdk.Object, facts sdk.NodeFacts) (sdk.Status, error) {
				return warnIfOnTrial(ctx, host, pressureOn(node, facts))
			})
		},
	}
}

// warnIfOnTrial keeps pressure from failing an upgrade: the old release would
// have it too, and only a commit frees its images.
func warnIfOnTrial(ctx context.Context, host *sdk.Host, status sdk.Status) (sdk.Status, error) {
	if status.Ready {
		return status, nil
	}
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if onTrial {
		return sdk.Ready().WithWarning("%s", status.Message), nil
	}
	return status, err
}

// pressureOn names the cause of the taints that the kubelet's conditions bring.
func pressureOn(node sdk.Object, facts sdk.NodeFacts) sdk.Status {
	const lasts = "so it evicts pods and takes no new ones, " +
		"until evictionPressureTransitionPeriod (5m by default) after"
	has := func(condition string) bool {
		return node.String("status", "nodeInfo", "bootID") == facts.BootID &&
			node.Condition(condition).String("status") == "True"
	}
	switch {
	case has("DiskPressure"):
		return sdk.Drifted("the kubelet found its disk short of space or inodes (DiskPressure), %s room is made",
			lasts)
	case has("PIDPressure"):
		return sdk.Drifted("the kubelet found too many processes (PIDPressure), %s they have ended", lasts)
	case has("MemoryPressure"):
		// Pods that request anything are still admitted.
		return sdk.Ready().WithWarning("the kubelet is short of memory (MemoryPressure), " +
			"so it evicts pods and takes none that have no requests")
	}
	return sdk.Ready()
}
