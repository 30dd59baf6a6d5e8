package kubeadm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	encryptionName = "secrets-encryption"
	joinerKeyName  = "secrets-key"
	// secretsAnnotation is what a Node says of its API server. An older release says nothing.
	secretsAnnotation = "keelson.dev/secrets"
	readsEncrypted    = "reads-encrypted"
	writesEncrypted   = "writes-encrypted"
	// firstSecretWithin is ample for a founder to store the site's token once its API answers.
	firstSecretWithin = 30 * time.Second
)

// encryptionComponent takes a cluster that stores Secrets in the clear to one that does not.
func (d *driver) encryptionComponent() sdk.Component {
	return disk().UnlessChanging(d.planEncryption).BestEffort(encryptionName, sdk.KubernetesAPI)
}

func (d *driver) planEncryption(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	own, ownErr := boardEncrypts(ctx, host)
	keys, err := readSecretsKeys(host)
	if err := errors.Join(ownErr, err, host.Watch.Paths(ctx, pkiDir)); err != nil || own {
		return plan.Done(), err
	}
	encrypts, _ := readEncryption(host)
	if !encrypts {
		if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
			return plan.Report(sdk.Ready().WithWarning("Secrets are not encrypted until this slot is committed")), err
		}
	}
	node, err := host.OwnNode(ctx)
	if err != nil {
		return plan.Report(sdk.Waiting(awaitsNode)), sdk.IgnoreNotFound(err)
	}
	self := node.Ref().Name
	purged, _ := os.ReadFile(host.Path(purgedFile)) // without it, the work is done again
	done, said := string(purged) == keys[0].Name, node.String("metadata", "annotations", secretsAnnotation)
	rotating, _ := store.Exists(host, rotationKeyFile)
	switch {
	case !encrypts && said != readsEncrypted:
		return plan.Fix(func() error {
			return errors.Join(store.Erase(host, purgedFile),
				kubeobject.Annotate(ctx, host, self, secretsAnnotation, readsEncrypted))
		}, "the cluster does not know that this node can read encrypted Secrets"), nil
	case encrypts && said != writesEncrypted:
		return plan.Fix(func() error {
			if !done {
				if err := d.awaitEncryptedWrite(ctx, host, self, keys[0]); err != nil {
					return err
				}
			}
			return kubeobject.Annotate(ctx, host, self, secretsAnnotation, writesEncrypted)
		}, "the cluster does not know that this node encrypts Secrets"), nil
	case encrypts && (done || rotating):
		return planAfterPurge(ctx, host)
	}
	return d.planEncryptionWithPeers(ctx, host, keys, encrypts)
}

func (d *driver) planEncryptionWithPeers(
	ctx context.Context, host *sdk.Host, keys []secretsKey, encrypts bool,
) (plan.Step, error) {
	q, err := localQuorum(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	for _, member := range q.List {
		node, err := host.Kube.Get(ctx, sdk.NodeRef(member.String()))
		if sdk.IgnoreNotFound(err) != nil {
			return plan.Step{}, err
		}
		said := node.String("metadata", "annotations", secretsAnnotation)
		if said == "" || (encrypts && said != writesEncrypted) {
			return purgeLock.Release(ctx, host, plan.Report(sdk.Ready().WithRecheck(time.Minute).WithWarning(
				"Secrets are not all encrypted until node %s is up with this release committed, or is removed", member)))
		}
	}
	if !encrypts {
		return plan.Fix(func() error {
			return beginEncrypting(host, keys)
		}, "every API server can read encrypted Secrets"), nil
	}
	return planPurge(ctx, host, q, plan.Fix(func() error {
		if err := d.rewriteSecrets(ctx, host, q.Client, func(value []byte) bool {
			return !keys[0].hasEncrypted(value)
		}); err != nil {
			return err
		}
		if err := q.Purge(ctx); err != nil {
			return fmt.Errorf("compact and defragment etcd: %w", err)
		}
		return host.WriteFile(purgedFile, []byte(keys[0].Name), 0o600)
	}, "etcd may contain Secrets in the clear, or under an earlier key"))
}

// awaitEncryptedWrite writes a Secret until etcd has it encrypted. The API server reads its config once a minute.
func (d *driver) awaitEncryptedWrite(ctx context.Context, host *sdk.Host, node string, key secretsKey) error {
	local, err := localEtcd(ctx, host)
	if err != nil {
		return err
	}
	probe := kubeobject.New("v1", "Secret", systemNamespace, "keelson-probe-"+node, nil)
	if err := host.Kube.Apply(ctx, probe); err != nil {
		return err
	}
	_ = host.Progress.Report(ctx, "the API server to take up "+encryptionFile, "") // the wait matters more
	for {
		encrypted := false
		err := local.Walk(ctx, path.Join(d.secretsFolder(), systemNamespace), func(name string, value []byte) {
			encrypted = encrypted || (path.Base(name) == probe.Ref().Name && key.hasEncrypted(value))
		})
		if encrypted {
			return host.Kube.Delete(ctx, probe.Ref(), sdk.DeleteOptions{})
		}
		if err := cmp.Or(err, retry.Sleep(ctx, time.Second), rewrite(ctx, host, probe.Ref())); err != nil {
			return err
		}
	}
}

func (d *driver) secretsFolder() string {
	return path.Join("/", cmp.Or(d.config.ExtraArgs.APIServer["etcd-prefix"], "registry"), "secrets")
}

// findSecrets goes by the values as etcd stores them.
func (d *driver) findSecrets(
	ctx context.Context, member etcd.Client, match func(value []byte) bool,
) (found []sdk.Ref, _ error) {
	err := member.Walk(ctx, d.secretsFolder(), func(key string, value []byte) {
		if namespace, name, _ := strings.Cut(strings.TrimPrefix(key, d.secretsFolder()+"/"), "/"); match(value) {
			found = append(found, sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name})
		}
	})
	return found, err
}

// rewriteSecrets fails unless no stale one is left.
func (d *driver) rewriteSecrets(
	ctx context.Context, host *sdk.Host, member etcd.Client, stale func(value []byte) bool,
) error {
	found, err := d.findSecrets(ctx, member, stale)
	if err != nil || len(found) == 0 {
		return err
	}
	for _, secret := range found {
		if err := sdk.IgnoreNotFound(rewrite(ctx, host, secret)); err != nil {
			return fmt.Errorf("write %s again: %w", secret, err)
		}
	}
	if found, err = d.findSecrets(ctx, member, stale); len(found) > 0 {
		return fmt.Errorf("%s is not under the present key, though it was written again", found[0])
	}
	return err
}

// rewrite changes nothing, which the API server stores all the same if it would now encrypt it otherwise.
func rewrite(ctx context.Context, host *sdk.Host, secret sdk.Ref) error {
	return host.MergePatch(ctx, secret, sdk.Object{})
}

// joinerKey has a node that joins an encrypted cluster encrypt from its API server's first write.
type joinerKey struct {
	*driver
	// empty times a cluster that has no Secret to tell by. Calls for one component never overlap.
	empty plan.Stopwatch
}

func (j *joinerKey) component() sdk.Component {
	c := disk().UnlessChanging(j.plan).Component(joinerKeyName, sdk.EngineFiles)
	c.After, c.Before = []string{learnerName}, []string{apiPodsName}
	return c
}

// plan is ready whenever the answer is unknown, since [driver.planEncryption] makes up for it.
func (j *joinerKey) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	r, err := readJoinState(ctx, host)
	if encrypts, _ := readEncryption(host); err != nil || r.Phase != joining || encrypts || hasEtcdData(host) {
		return plan.Done(), err
	}
	own, ownErr := boardEncrypts(ctx, host)
	keys, err := readSecretsKeys(host)
	if err := errors.Join(ownErr, err); err != nil || own {
		return plan.Done(), err
	}
	all, encrypted := 0, 0
	q, cause := j.cluster.PeersQuorum(ctx, host, r.Peers)
	if cause == nil {
		cause = q.Walk(ctx, j.secretsFolder(), func(_ string, value []byte) {
			if all++; keys[0].hasEncrypted(value) {
				encrypted++
			}
		})
	}
	switch {
	case (cause != nil || all == 0) && j.empty.Observe("") < firstSecretWithin:
		return plan.Await("the cluster's etcd to show whether Secrets are encrypted"), nil
	case cause != nil || encrypted == 0:
		return plan.Done(), nil
	}
	return plan.Fix(func() error {
		if err := beginEncrypting(host, keys); err != nil || encrypted < all {
			return err
		}
		return host.WriteFile(purgedFile, []byte(keys[0].Name), 0o600)
	}, "the cluster encrypts its Secrets"), nil
}
