package kubeadm

import (
	"context"
	"fmt"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// localEtcd returns a quorum that has not been asked yet.
func localEtcd(ctx context.Context, host *sdk.Host) (q keelson.Quorum, err error) {
	if q.Node, err = host.Facts.Node(ctx); err != nil {
		return q, err
	}
	keys, err := readAuthorityFiles(host)
	if err != nil {
		return q, fmt.Errorf("this node holds no keys to etcd, so use a control plane that has joined: %w", err)
	}
	q.Address = loopbackFor(q.Node.Address)
	q.TLS, err = keys.ClientTLS(bootstrap.EtcdCA)
	return q, err
}

// localQuorum asks this node's own member.
func localQuorum(ctx context.Context, host *sdk.Host) (keelson.Quorum, error) {
	q, err := localEtcd(ctx, host)
	if err == nil {
		q.List, err = q.Members(ctx)
	}
	return q, err
}

// quorum asks the peers on record and, failing that, those that the API names.
// Its error says what to wait for.
func (e *engine) quorum(ctx context.Context, host *sdk.Host, r record) (keelson.Quorum, error) {
	q, err := localEtcd(ctx, host)
	if err != nil || q.AskAny(ctx, r.Peers) {
		return q, err
	}
	remote, err := e.remote(host, r)
	if err != nil {
		return q, err
	}
	if servers, err := remote.APIServers(ctx, q.Node.Address); err == nil && q.AskAny(ctx, servers) {
		return q, nil
	}
	return q, fmt.Errorf("etcd at %s to answer with a quorum", r.Peers)
}
