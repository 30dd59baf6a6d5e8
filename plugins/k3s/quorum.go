package k3s

import (
	"context"
	"errors"
	"strings"

	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/errkind"
)

// localEtcd returns a client of this node's own member, with an empty list. r need not have been saved yet.
func localEtcd(ctx context.Context, host *sdk.Host, r joinState) (q membership.Quorum, err error) {
	if !r.isServer() {
		err := errors.New("this node has no keys to the datastore: use a control plane that has joined")
		return q, errkind.Mark(err, membership.ErrNoDatastore)
	}
	if q.Node, err = host.Facts.Node(ctx); err != nil {
		return q, err
	}
	q.Address, q.SQLite, q.NodeName = q.Node.Address, !r.Etcd, withoutSuffix
	q.Knock = knock.KeyOf(r.Keys)
	q.TLS, err = r.Keys.ClientTLS(bootstrap.EtcdCA)
	return q, err
}

// localQuorum asks this node's own member. On SQLite the list is empty.
func localQuorum(ctx context.Context, host *sdk.Host, r joinState) (membership.Quorum, error) {
	q, err := localEtcd(ctx, host, r)
	if err == nil {
		err = q.AskLocal(ctx)
	}
	return q, err
}

// peersQuorum asks the other members. Its error says what to wait for.
func peersQuorum(ctx context.Context, host *sdk.Host, r joinState) (membership.Quorum, error) {
	q, err := localEtcd(ctx, host, r)
	if err == nil {
		err = q.AskPeers(ctx, r.Peers)
	}
	return q, err
}

// withoutSuffix takes off the random suffix that k3s gives each member's name.
func withoutSuffix(name string) string {
	if dash := strings.LastIndex(name, "-"); dash > 0 {
		return name[:dash]
	}
	return name
}
