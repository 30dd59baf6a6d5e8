package kubeadm

import (
	"context"
	"slices"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

const etcdMemberName = "etcd-member"

// etcdMemberComponent keeps the address under which etcd lists this node, which
// no flag changes after the first start, and the record of its peers.
func etcdMemberComponent() sdk.Component {
	p := keelson.Planner(planEtcdMember)
	return sdk.Component{Name: etcdMemberName, Needs: []string{sdk.KubernetesAPI}, Apply: p.Apply, Check: p.Check, Guard: guardQuorum}
}

func planEtcdMember(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	r, err := readRecord(ctx, host)
	if err != nil || r.Phase == joining || r.Phase == leaving {
		return keelson.Done(), err
	}
	// This has the host look again when a node comes or goes.
	if _, err := host.Facts.Cluster(ctx); err != nil {
		return keelson.Step{}, err
	}
	q, err := localQuorum(ctx, host)
	if wait := awaitListener(ctx, host, q.Node.Address); !wait.Status.Ready {
		return wait, nil
	} else if err != nil {
		return keelson.Step{}, err
	}
	if own, listed := q.Own(); listed && own.Address() != q.Node.Address {
		return keelson.Mend(func() error { return q.Move(ctx, own, q.Node.Address) }, "etcd does not list this node at %s", etcd.PeerURL(q.Node.Address)), nil
	}
	if peers := q.List.Addresses(q.Node.Address); r.Phase != joined || !slices.Equal(peers, r.Peers) || (len(peers) > 0 && r.Address != q.Node.Address) {
		return note(ctx, host, "etcd's members have changed", func(r *record) {
			r.Phase, r.Peers, r.Address = joined, peers, q.Node.Address
		}), nil
	}
	return keelson.Step{Status: q.Health(ctx)}, nil
}

func guardQuorum(ctx context.Context, host *sdk.Host, _ sdk.Disruption) error {
	r, err := readRecord(ctx, host)
	if err != nil || len(r.Peers) == 0 {
		return err
	}
	q, err := localEtcd(ctx, host)
	if err != nil {
		return err
	}
	return q.Guard(ctx, r.Peers)
}
