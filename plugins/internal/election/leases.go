// Package election follows the leader election of the controller manager and the scheduler.
// It says whether a running process leads, and releases the Leases of those from before a reboot.
package election

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const (
	// DeadLeasesName is the name of [DeadLeasesComponent].
	DeadLeasesName = "dead-leases"
	leadersKey     = "leaders"
	// LeasesPath and a name make the API path of a leader's lease.
	LeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"
)

// Leases names the leases in kube-system by which the control plane's programs elect a leader.
type Leases []string

// leaders records who held the leases, by name, in one boot. A process that
// was seen in an earlier boot of this node is dead, whatever any clock says.
type leaders struct {
	BootID  string            `json:"bootID"`
	Holders map[string]string `json:"holders"`
}

// readLease does not watch, since a lease is renewed every two seconds. One
// that does not exist is nil.
func readLease(ctx context.Context, host *sdk.Host, name string) (lease sdk.Object, holder string, err error) {
	data, err := host.Kube.Do(ctx, sdk.Request{Path: LeasesPath + name})
	if err == nil {
		err = json.Unmarshal(data, &lease)
	}
	return lease, lease.String("spec", "holderIdentity"), sdk.IgnoreNotFound(err)
}

func readLeaders(ctx context.Context, host *sdk.Host) (recorded leaders, earlierBoot bool, err error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return recorded, false, err
	}
	data, err := host.State.Get(ctx, leadersKey)
	_ = json.Unmarshal(data, &recorded) // without it the leases run out by themselves
	return recorded, recorded.BootID != node.BootID, sdk.IgnoreNotFound(err)
}

// DeadLeasesComponent saves the successors waiting 15 seconds for processes of this node's
// last boot. They first ask as the API server starts, and next 2 to 4 seconds
// later: the leases have to be gone by then.
func DeadLeasesComponent(needs ...string) sdk.Component {
	return sdk.Component{Name: DeadLeasesName, Needs: needs, Apply: releaseDeadLeases}
}

func releaseDeadLeases(ctx context.Context, host *sdk.Host) error {
	recorded, earlierBoot, err := readLeaders(ctx, host)
	if err != nil || !earlierBoot {
		return err
	}
	for name, dead := range recorded.Holders {
		lease, holder, err := readLease(ctx, host, name)
		if err == nil && holder == dead {
			host.Log.Info("releasing a lease from an earlier boot", "lease", name)
			err = deleteIfUnchanged(ctx, host, lease)
		}
		if err != nil && !errors.Is(err, sdk.ErrConflict) {
			return err
		}
	}
	return nil
}

// deleteIfUnchanged goes by path, because discovery is not ready this early.
func deleteIfUnchanged(ctx context.Context, host *sdk.Host, lease sdk.Object) error {
	options, err := json.Marshal(sdk.Object{"preconditions": sdk.Object{
		"uid": lease.String("metadata", "uid"), "resourceVersion": lease.String("metadata", "resourceVersion"),
	}})
	if err == nil {
		_, err = host.Kube.Do(ctx, sdk.Request{Method: http.MethodDelete, Path: LeasesPath + lease.Ref().Name, Body: options})
	}
	return sdk.IgnoreNotFound(err)
}

// Check is ready once each has a holder, who may be dead. [Leaders] can tell.
func (l Leases) Check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	for _, name := range l {
		if _, holder, err := readLease(ctx, host, name); err != nil {
			return sdk.Status{}, err
		} else if holder == "" {
			return sdk.Waiting("a %s to take the lead", name).WithRecheck(4 * plan.WhileWaiting), nil
		}
	}
	return sdk.Ready().WithRecheck(time.Minute), nil
}

// Release deletes them. It is safe only where each has one candidate left, which then takes it at once.
func (l Leases) Release(ctx context.Context, host *sdk.Host) error {
	for _, name := range l {
		lease, holder, err := readLease(ctx, host, name)
		if err == nil && holder != "" {
			err = deleteIfUnchanged(ctx, host, lease)
		}
		if err != nil && !errors.Is(err, sdk.ErrConflict) {
			return err
		}
	}
	return nil
}

// RecordComponent notes the holders on this node, for the next boot's [DeadLeasesComponent].
func (l Leases) RecordComponent(needs ...string) sdk.Component {
	return sdk.Component{
		Name:  "leader-record",
		Needs: needs,
		Apply: func(ctx context.Context, host *sdk.Host) error {
			encoded, changed, err := l.holdersHere(ctx, host)
			if err != nil || !changed {
				return err
			}
			return host.State.Put(ctx, leadersKey, encoded)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			_, changed, err := l.holdersHere(ctx, host)
			if changed {
				return sdk.Drifted("the controller manager or the scheduler has a new leader"), nil
			}
			return sdk.Ready().WithRecheck(time.Minute), err
		},
	}
}

// holdersHere lists the holders that surely run on this node.
func (l Leases) holdersHere(ctx context.Context, host *sdk.Host) (encoded []byte, changed bool, err error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, false, err
	}
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return nil, false, err
	}
	now := leaders{BootID: node.BootID, Holders: map[string]string{}}
	for _, name := range l {
		_, holder, err := readLease(ctx, host, name)
		if err != nil {
			return nil, false, err
		}
		if isLocalHolder(host, holder, node, members) {
			now.Holders[name] = holder
		}
	}
	if encoded, err = json.Marshal(now); err != nil {
		return nil, false, err
	}
	before, err := host.State.Get(ctx, leadersKey)
	if sdk.IgnoreNotFound(err) != nil {
		return nil, false, err
	}
	return encoded, string(before) != string(encoded), nil
}

// isLocalHolder goes by the host name that a holder begins with. Devices made from
// one image may share that, so among peers it must also be the node's name.
func isLocalHolder(host *sdk.Host, holder string, node sdk.NodeFacts, members sdk.Members) bool {
	data, _ := os.ReadFile(host.Path("/proc/sys/kernel/hostname"))
	hostname := strings.TrimSpace(string(data))
	hasPeers := slices.ContainsFunc(members, func(m sdk.Member) bool {
		return m.Name != node.Name && m.Role != sdk.Worker
	})
	return hostname != "" && strings.HasPrefix(holder, hostname+"_") && (!hasPeers || hostname == node.Name)
}
