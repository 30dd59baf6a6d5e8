package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	etcdDataName = "etcd-data"
	damagedLabel = "damaged"
	// whileEtcdStarts paces the reading of its log.
	whileEtcdStarts = 2 * time.Second
)

// etcdData has data that etcd cannot start on replaced. Calls for one component never overlap.
type etcdData struct {
	*driver
	// stale lists logs that say nothing of the data as it is now. It is nil before the first look.
	stale []string
	// serving is the container that has been seen to answer.
	serving string
}

// component comes before the kubelet, to tell this boot's logs from earlier ones.
func (d *etcdData) component() sdk.Component {
	c := disk().UnlessChanging(d.plan).Component(etcdDataName, sdk.EngineFiles, sdk.Runtime)
	c.Before = []string{sdk.Kubelet}
	return c
}

func (d *etcdData) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, stateErr := readJoinState(ctx, host)
	pods, podsErr := readPodState(ctx, host)
	running, err := host.Runtime.Running(ctx, systemNamespace)
	if err := errors.Join(stateErr, podsErr, err); err != nil {
		return plan.Step{}, err
	}
	logs, container := d.logsOf(host, etcdPod), fmt.Sprint(containerIDs(running, etcdPod))
	// An etcd on probation is the upgrade's to check.
	_, onProbation := pods.Upgrade.Pods[etcdPod]
	if d.stale == nil || onProbation {
		d.stale = append([]string{}, logs...)
	}
	if container == d.serving || (len(containerIDs(running, etcdPod)) > 0 && answers(ctx, host)) {
		d.stale, d.serving = append([]string{}, logs...), container
		return planForgetRepairs(ctx, host)
	}
	switch damage := d.findDamage(host, r, logs); {
	case damage == "" || r.Phase == leaving:
		return plan.Report(sdk.Ready().WithRecheck(whileEtcdStarts)), nil
	case len(r.Peers) > 0:
		return d.planRejoin(ctx, host, r, damage)
	default:
		return plan.Fix(func() error {
			return d.recoverAlone(ctx, host, damage)
		}, "etcd cannot start on its data (%s)", damage), nil
	}
}

func answers(ctx context.Context, host *sdk.Host) bool {
	ctx, cancel := context.WithTimeout(ctx, whileEtcdStarts)
	defer cancel()
	local, err := localEtcd(ctx, host)
	if err == nil {
		_, err = local.KnownMembers(ctx)
	}
	return err == nil
}

func (d *etcdData) findDamage(host *sdk.Host, r joinState, logs []string) string {
	hasDatabase, _ := store.Exists(host, databaseFile)
	// Without its log, a founder's etcd would found a second cluster.
	if hasLog, err := store.Exists(host, etcdDir+"/member/wal"); hasDatabase &&
		!hasLog && err == nil && r.Phase == joined && len(r.Peers) > 0 {
		return "its log is gone"
	}
	for _, file := range logs {
		if slices.Contains(d.stale, file) {
			continue
		}
		if damage := damageIn(lastLines(file), len(r.Peers) == 0); damage != "" {
			return damage
		}
	}
	return ""
}

// planRejoin gives up the data only once the others have shown that they can do without it.
func (d *etcdData) planRejoin(ctx context.Context, host *sdk.Host, r joinState, damage string) (plan.Step, error) {
	q, err := localEtcd(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	others := slices.DeleteFunc(slices.Clone(r.Peers), func(peer netip.Addr) bool { return peer == q.Node.Address })
	if q.AskPeers(ctx, others) != nil {
		return plan.Await(`the etcd members at %s to have a quorum, since this one cannot start on its data (%s); `+
			`if they never will, run "keelson cluster restore"`, r.Peers, damage), nil
	}
	return disk().Begin(host, nodestate.Change{
		Why: "rebuild this node's etcd from its peers", Rejoin: true,
		Note: fmt.Sprintf("etcd could not start on its data (%s), and was rebuilt from its peers with nothing lost; "+
			"the damaged data is in %s/%s", damage, etcdDir, nodestate.BackupDir),
	}), nil
}

// prepareRejoin keeps the node's keys, so that it needs no drop-in to join again.
func prepareRejoin(ctx context.Context, host *sdk.Host) error {
	r, err := readJoinState(ctx, host)
	if err != nil {
		return err
	}
	if err := (joinState{Phase: joining, Peers: r.Peers}).save(host); err != nil {
		return err
	}
	return store.MoveIfPresent(host.Path(etcdDir+"/member"),
		host.Path(path.Join(etcdDir, nodestate.BackupDir, nodestate.DatedLabel(damagedLabel), "member")))
}
