package kubeadm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// participants is a rotation's members that are still registered.
type participants struct {
	membership.Quorum
	nodes []sdk.Object
}

// isEtcdMember goes by etcd's list, since a worker could give itself a label.
func (m participants) isEtcdMember(node sdk.Object) bool {
	_, listed := m.List.Find(func(member etcd.Member) bool { return member.Name == node.Ref().Name })
	return listed
}

// planSharedPart is the work that any control plane or witness may do. It is never ready.
func (d *driver) planSharedPart(ctx context.Context, host *sdk.Host, r rotation) (plan.Step, error) {
	q, quorumErr := localQuorum(ctx, host)
	stored, storedErr := readAuthorityFiles(host)
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err := errors.Join(quorumErr, storedErr, err); err != nil {
		return plan.Step{}, err
	}
	m := participants{q, slices.DeleteFunc(nodes, func(node sdk.Object) bool { return !r.includes(node) })}
	next := newAmong(stored, r.CA)
	if step := m.planGrants(ctx, host, r, next); step.Do != nil {
		return step, nil
	}
	for _, member := range q.List {
		if !slices.ContainsFunc(m.nodes, func(node sdk.Object) bool { return node.Ref().Name == member.Name }) {
			return awaitMember(member.String(), `be taken in by "keelson cluster rotate-ca"`), nil
		}
	}
	if late := slices.IndexFunc(m.nodes, func(node sdk.Object) bool { return !r.isThrough(node) }); late >= 0 {
		return awaitMember(m.nodes[late].Ref().Name, r.Stage.String()), nil
	}
	switch r.Stage {
	case gathering:
		return r.advance(ctx, host, func(r *rotation) error { return m.makeAuthorities(r, stored) }), nil
	case trusting:
		return planPodList(ctx, host, r)
	case restarting:
		return planPodRestarts(ctx, host, r, q)
	case switching:
		return r.advance(ctx, host, func(*rotation) error { return renewTokenSecrets(ctx, host, next) }), nil
	case refreshing:
		return r.advance(ctx, host, func(*rotation) error { return d.leaveOldSecretsKeys(ctx, host, q.Client) }), nil
	}
	return plan.Fix(func() error {
		return d.closeRotation(ctx, host, r)
	}, "every node has dropped the old authorities"), nil
}

// advance starts the next stage, once the last work of this one is done. Two nodes may both do that work.
func (r rotation) advance(ctx context.Context, host *sdk.Host, finish func(*rotation) error) plan.Step {
	return plan.Fix(func() error {
		if err := finish(&r); err != nil {
			return err
		}
		r.Stage++
		return r.save(ctx, host)
	}, "it is time to %s", r.Stage+1)
}

// planGrants tells each member of the rotation, and gives it its keys.
func (m participants) planGrants(
	ctx context.Context, host *sdk.Host, r rotation, next bootstrap.Authorities,
) plan.Step {
	obtainable := next != nil || r.Stage != trusting
	for _, node := range m.nodes {
		said, name := progressOf(node), node.Ref().Name
		if said.ID != r.ID {
			return plan.Fix(func() error {
				return progress{ID: r.ID}.publish(ctx, host, name)
			}, "node %s has not been told", name)
		}
		if _, unusable := said.publicKey(); next != nil && unusable == nil && r.Grants[said.Key] == nil {
			return plan.Fix(func() error {
				if err := m.grant(&r, next, node); err != nil {
					return err
				}
				return r.save(ctx, host)
			}, "node %s has a new key", name)
		}
		obtainable = obtainable || (m.isEtcdMember(node) && (r.Grants[said.Key] != nil || r.isThrough(node)))
	}
	if !obtainable {
		// A restore leaves it so. Nothing has been signed with them yet.
		again := rotation{ID: rand.Text(), Stage: gathering, Members: r.Members, version: r.version}
		return plan.Fix(func() error { return again.save(ctx, host) }, "no node can open the new authorities")
	}
	return plan.Step{}
}

// makeAuthorities keeps them nowhere but in the grants, so the rotation does not depend on this node.
func (m participants) makeAuthorities(r *rotation, stored bootstrap.Authorities) error {
	next, err := stored.Successors(time.Now())
	if err != nil {
		return fmt.Errorf("make the new authorities: %w", err)
	}
	r.CA, r.Grants = next[clusterCA().public], map[string][]byte{}
	for _, node := range m.nodes {
		if err := m.grant(r, next, node); err != nil {
			return err
		}
	}
	return nil
}

func (m participants) grant(r *rotation, next bootstrap.Authorities, node sdk.Object) error {
	said := progressOf(node)
	issuer, issuerErr := next.Load(bootstrap.ClusterCA)
	key, err := said.publicKey()
	switch err = errors.Join(issuerErr, err); {
	case err != nil:
	case m.isEtcdMember(node):
		r.Grants[said.Key], err = sealAuthorities(next, r.ID, key)
	default:
		r.Grants[said.Key], err = certifyWorker(issuer, node.Ref().Name, key)
	}
	if err != nil {
		return fmt.Errorf("give node %s its keys: %w", node.Ref().Name, err)
	}
	return nil
}

// leaveOldSecretsKeys fails while etcd stores a Secret that only an old key opens.
func (d *driver) leaveOldSecretsKeys(ctx context.Context, host *sdk.Host, member etcd.Client) error {
	own, ownErr := boardEncrypts(ctx, host)
	keys, err := readSecretsKeys(host)
	if err := errors.Join(ownErr, err); err != nil || own {
		return err
	}
	return d.rewriteSecrets(ctx, host, member, func(value []byte) bool {
		return bytes.HasPrefix(value, []byte(encryptedPrefix)) && !keys[0].hasEncrypted(value)
	})
}

func (d *driver) closeRotation(ctx context.Context, host *sdk.Host, r rotation) error {
	// The API servers only ever add to the CAs that they publish here, and make it again once it is gone.
	published := kubeobject.ConfigMap(systemNamespace, "extension-apiserver-authentication", nil).Ref()
	if err := errors.Join(d.revokeTokens(ctx, host), host.Kube.Delete(ctx, published, sdk.DeleteOptions{})); err != nil {
		return err
	}
	return host.Kube.Delete(ctx, kubeobject.ConfigMap(systemNamespace, rotationMap, nil).Ref(),
		sdk.DeleteOptions{ResourceVersion: r.version})
}
