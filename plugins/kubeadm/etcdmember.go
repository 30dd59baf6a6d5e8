package kubeadm

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const etcdMemberName = "etcd-member"

// etcdMemberComponent keeps the address under which etcd lists this node, which
// no flag changes after the first start, and the stored list of its peers.
func (d *driver) etcdMemberComponent() sdk.Component {
	p := plan.Planner(planEtcdMember)
	return sdk.Component{
		Name: etcdMemberName, Needs: []string{sdk.KubernetesAPI}, Apply: p.Apply, Check: p.Check, Guard: d.cluster.Guard,
	}
}

func planEtcdMember(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, err := readJoinState(ctx, host)
	if err != nil || r.Phase == joining || r.Phase == leaving {
		return plan.Done(), err
	}
	// This has the host look again when a node comes or goes.
	if _, err := host.Facts.Cluster(ctx); err != nil {
		return plan.Step{}, err
	}
	q, err := localQuorum(ctx, host)
	if wait := awaitListener(ctx, host, q.Node.Address); !wait.Status.Ready {
		return wait, nil
	} else if err != nil {
		return plan.Step{}, err
	}
	if own, listed := q.Own(); listed && own.Address() != q.Node.Address {
		return plan.Fix(func() error {
			return q.Move(ctx, own, q.Node.Address)
		}, "etcd does not list this node at %s", etcd.PeerURL(q.Node.Address)), nil
	}
	peers := q.List.Addresses(q.Node.Address)
	if r.Phase != joined || !slices.Equal(peers, r.Peers) || (len(peers) > 0 && r.Address != q.Node.Address) {
		return planUpdate(ctx, host, "etcd's members have changed", func(r *joinState) {
			r.Phase, r.Peers, r.Address = joined, peers, q.Node.Address
		}), nil
	}
	return plan.Report(q.Health(ctx)), nil
}

func etcdKeys(host *sdk.Host) (bootstrap.Authorities, error) {
	keys, err := readAuthorityFiles(host)
	if err != nil {
		return nil, fmt.Errorf("this node has no keys to etcd, so use a control plane that has joined: %w", err)
	}
	return keys, nil
}

// localEtcd returns a client of this node's own member, with an empty list.
func localEtcd(ctx context.Context, host *sdk.Host) (q membership.Quorum, err error) {
	if q.Node, err = host.Facts.Node(ctx); err != nil {
		return q, err
	}
	keys, err := etcdKeys(host)
	if err != nil {
		return q, err
	}
	q.Address, q.Knock = loopbackFor(q.Node.Address), knock.KeyOf(keys)
	q.TLS, err = keys.ClientTLS(bootstrap.EtcdCA)
	return q, err
}

// localQuorum asks this node's own member.
func localQuorum(ctx context.Context, host *sdk.Host) (membership.Quorum, error) {
	q, err := localEtcd(ctx, host)
	if err == nil {
		err = q.AskLocal(ctx)
	}
	return q, err
}
