package k3s

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// localEtcd returns a quorum that has not been asked yet.
func localEtcd(ctx context.Context, host *sdk.Host, r record) (q engine.Quorum, err error) {
	if !r.isServer() {
		return q, errors.New("this node holds no keys to the datastore: use a control plane that has joined")
	}
	if q.Node, err = host.Facts.Node(ctx); err != nil {
		return q, err
	}
	q.Address = q.Node.Address
	q.TLS, err = r.Keys.ClientTLS(bootstrap.EtcdCA)
	return q, err
}

// localQuorum asks this node's own member. On SQLite the list is empty.
func localQuorum(ctx context.Context, host *sdk.Host, r record) (engine.Quorum, error) {
	q, err := localEtcd(ctx, host, r)
	if err == nil && r.Etcd {
		q.List, err = q.Members(ctx)
		byNode(q.List)
	}
	return q, err
}

// peersQuorum asks the other members. Its error says what to wait for.
func peersQuorum(ctx context.Context, host *sdk.Host, r record) (engine.Quorum, error) {
	q, err := localEtcd(ctx, host, r)
	if err == nil && !q.AskAny(ctx, r.Peers) {
		err = fmt.Errorf("etcd at %s to answer with a quorum", r.Peers)
	}
	byNode(q.List)
	return q, err
}

func guardQuorum(ctx context.Context, host *sdk.Host, _ sdk.Disruption) error {
	r, err := readRecord(ctx, host)
	if err != nil || len(r.Peers) == 0 {
		return err
	}
	q, err := localEtcd(ctx, host, r)
	if err != nil {
		return err
	}
	return q.Guard(ctx, r.Peers)
}

// byNode takes off the random suffix that k3s gives each member's name.
func byNode(members etcd.Members) {
	for i, m := range members {
		if dash := strings.LastIndex(m.Name, "-"); dash > 0 {
			members[i].Name = m.Name[:dash]
		}
	}
}
