package memory

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	memoryReserveName = "memory-reserve"
	memoryLock        = plan.Lock(memoryReserveName)
	kubeletHome       = "/var/lib/kubelet"
	// reservesFile is on a node whose pods are known to leave room for the reservation.
	reservesFile = kubeletHome + "/keelson-reserves-memory"
	// memorySettles lets evicted pods come back, and a restart show.
	memorySettles = time.Minute
)

// IsReserved says whether [reserve] and [controlplane.MemoryRequests] apply on this node. One that
// has run pods without them may have promised that memory away, and waits for [Adopter].
func IsReserved(ctx context.Context, host *sdk.Host) (bool, error) {
	// In this order, since a new node gets its mark before its config.
	hasConfig, configErr := store.Exists(host, kubeletHome+"/config.yaml")
	hasPods, podsErr := store.Exists(host, kubeletHome+"/pods")
	marked, err := store.Exists(host, reservesFile)
	return marked || (!hasConfig && !hasPods), errors.Join(configErr, podsErr, err, host.Watch.Paths(ctx, reservesFile))
}

// ReserveIfDue is [reserve] on a node that [IsReserved].
func ReserveIfDue(ctx context.Context, host *sdk.Host, config sdk.Object, withControlPlane bool) error {
	if reserves, err := IsReserved(ctx, host); !reserves || err != nil {
		return err
	}
	return reserve(config, withControlPlane)
}

// KeepReserving has a new node go on as it begins. Call it before the kubelet's config is written.
func KeepReserving(ctx context.Context, host *sdk.Host) error {
	if reserves, err := IsReserved(ctx, host); !reserves || err != nil {
		return err
	}
	return markReserving(host)
}

func markReserving(host *sdk.Host) error {
	return fileset.Write(host, []fileset.File{{Path: reservesFile, Content: []byte("true\n")}})
}

// Adopter has a node that ran without the reservation take it up, once that costs no pod.
// The kubelet and the control plane then restart. Calls for one component never overlap.
type Adopter struct {
	// Kubelet returns the kubelet's config, or at least the board's part of it.
	Kubelet func(context.Context, *sdk.Host) (sdk.Object, error)
	// OutsidePods and StaticPods say where the node's control plane runs, if it is to get memory.
	OutsidePods, StaticPods bool
	// Busy, if given, names other work that has to end first, or returns "".
	Busy func(context.Context, *sdk.Host) (string, error)

	settles time.Duration
	phase   plan.Stopwatch
}

// Component is best-effort, so that a node which has no room stays ready.
func (m *Adopter) Component() sdk.Component {
	m.settles = memorySettles
	return plan.Planner(m.plan).BestEffort(memoryReserveName, sdk.KubernetesAPI)
}

func (m *Adopter) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if reserves, err := IsReserved(ctx, host); err != nil {
		return plan.Step{}, err
	} else if reserves {
		return m.planEnd(ctx, host)
	}
	peers, obstacle, err := m.findObstacle(ctx, host)
	if err != nil {
		return plan.Step{}, err
	} else if obstacle != "" {
		m.phase = plan.Stopwatch{}
		status := sdk.Ready().WithRecheck(memorySettles).WithWarning("no memory is reserved until %s", obstacle)
		return memoryLock.Release(ctx, host, plan.Report(status))
	}
	if left := m.settles - m.phase.Observe("fits"); left > 0 {
		return plan.Report(sdk.Ready().WithRecheck(left)), nil
	}
	return memoryLock.Acquire(ctx, host, peers, plan.Fix(func() error {
		return markReserving(host)
	}, "the pods leave room for the reservation"))
}

// planEnd keeps the lock until the node is back from its restart.
func (m *Adopter) planEnd(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if claimed, err := memoryLock.Claimed(ctx, host); !claimed {
		return plan.Done(), err
	}
	readiness, err := host.Facts.Readiness(ctx)
	if left := m.settles - m.phase.Observe("restarts"); left > 0 || !readiness.Ready {
		return plan.Report(sdk.Ready().WithRecheck(max(left, 0))), err
	}
	return memoryLock.Release(ctx, host, plan.Done())
}

// findObstacle also returns the nodes that this one shares the lock with.
func (m *Adopter) findObstacle(ctx context.Context, host *sdk.Host) (peers []string, obstacle string, err error) {
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
		return nil, "this slot is committed", err
	}
	if readiness, err := host.Facts.Readiness(ctx); !readiness.Ready {
		return nil, "the device is ready", err
	}
	if m.Busy != nil {
		if work, err := m.Busy(ctx, host); work != "" || err != nil {
			return nil, work + " is over", err
		}
	}
	self, selfErr := host.Facts.Node(ctx)
	members, err := host.Facts.Cluster(ctx)
	if err := errors.Join(selfErr, err); err != nil {
		return nil, "", err
	}
	var own sdk.Object
	for _, member := range members {
		isPeer := self.Role != sdk.Worker && member.Role != sdk.Worker
		if isPeer {
			peers = append(peers, member.Name)
		} else if member.Name != self.Name {
			continue
		}
		// A cordon may be for a reboot, or have sent pods away. A witness can have one permanently.
		node, err := host.Kube.Get(ctx, sdk.NodeRef(member.Name))
		if err != nil || !member.Ready || (member.Role != sdk.Witness && node.Bool("spec", "unschedulable")) {
			return nil, "node " + member.Name + " is ready and uncordoned", sdk.IgnoreNotFound(err)
		}
		if member.Name == self.Name {
			own = node
		}
	}
	if own == nil {
		return nil, "the kubelet has registered its Node", nil
	}
	obstacle, err = m.lackOfRoom(ctx, host, own)
	return peers, obstacle, err
}
