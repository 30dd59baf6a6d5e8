package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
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

// encryptionComponent takes a cluster that holds Secrets in the clear to one that does not.
func (e *engine) encryptionComponent() sdk.Component {
	c := disk().UnlessChanging(e.planEncryption).Component(encryptionName, sdk.KubernetesAPI)
	c.BestEffort = true
	return c
}

func (e *engine) planEncryption(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	own, ownErr := boardEncrypts(ctx, host)
	keys, err := readSecretsKeys(host)
	if err := errors.Join(ownErr, err, host.Watch.Paths(ctx, pkiDir)); err != nil || own {
		return keelson.Done(), err
	}
	encrypts, _ := readEncryption(host)
	if !encrypts {
		if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
			return settled(sdk.Ready().WithWarning("Secrets are not encrypted until this slot is committed")), err
		}
	}
	self, node, err := ownNode(ctx, host)
	if err != nil {
		return settled(sdk.Waiting("the kubelet to register Node %s", self)), sdk.IgnoreNotFound(err)
	}
	purged, _ := os.ReadFile(host.Path(purgedFile)) // without it, the work is done again
	done, said := string(purged) == keys[0].Name, node.String("metadata", "annotations", secretsAnnotation)
	rotating, _ := keelson.Exists(host, rotationKeyFile)
	switch {
	case !encrypts && said != readsEncrypted:
		return keelson.Mend(func() error {
			return errors.Join(keelson.Erase(host, purgedFile), annotate(ctx, host, self, secretsAnnotation, readsEncrypted))
		}, "the cluster does not know that this node can read encrypted Secrets"), nil
	case encrypts && said != writesEncrypted:
		return keelson.Mend(func() error {
			if !done {
				if err := e.awaitEncryptedWrite(ctx, host, self, keys[0]); err != nil {
					return err
				}
			}
			return annotate(ctx, host, self, secretsAnnotation, writesEncrypted)
		}, "the cluster does not know that this node encrypts Secrets"), nil
	case encrypts && (done || rotating):
		return planAfterPurge(ctx, host)
	}
	return e.planEncryptionWithPeers(ctx, host, keys, encrypts)
}

func (e *engine) planEncryptionWithPeers(ctx context.Context, host *sdk.Host, keys []secretsKey, encrypts bool) (keelson.Step, error) {
	q, err := localQuorum(ctx, host)
	if err != nil {
		return keelson.Step{}, err
	}
	for _, member := range q.List {
		node, err := host.Kube.Get(ctx, sdk.NodeRef(member.String()))
		if sdk.IgnoreNotFound(err) != nil {
			return keelson.Step{}, err
		}
		if said := node.String("metadata", "annotations", secretsAnnotation); said == "" || (encrypts && said != writesEncrypted) {
			return purgeTurn.End(ctx, host, settled(sdk.Ready().WithRecheck(time.Minute).WithWarning(
				"Secrets are not all encrypted until node %s is up with this release committed, or is removed", member)))
		}
	}
	if !encrypts {
		return keelson.Mend(func() error { return beginEncrypting(host, keys) }, "every API server can read encrypted Secrets"), nil
	}
	return planPurge(ctx, host, q, keelson.Mend(func() error {
		if err := e.rewriteSecrets(ctx, host, q.Client, func(value []byte) bool { return !keys[0].hasEncrypted(value) }); err != nil {
			return err
		}
		if err := q.Purge(ctx); err != nil {
			return fmt.Errorf("compact and defragment etcd: %w", err)
		}
		return host.WriteFile(purgedFile, []byte(keys[0].Name), 0o600)
	}, "etcd may hold Secrets in the clear, or under an earlier key"))
}

// awaitEncryptedWrite writes a Secret until etcd has it encrypted. The API server reads its config once a minute.
func (e *engine) awaitEncryptedWrite(ctx context.Context, host *sdk.Host, node string, key secretsKey) error {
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
		err := local.Walk(ctx, path.Join(e.secretsFolder(), systemNamespace), func(name string, value []byte) {
			encrypted = encrypted || (path.Base(name) == probe.Ref().Name && key.hasEncrypted(value))
		})
		if encrypted {
			return host.Kube.Delete(ctx, probe.Ref(), sdk.DeleteOptions{})
		}
		if err := cmp.Or(err, pause(ctx), rewrite(ctx, host, probe.Ref())); err != nil {
			return err
		}
	}
}

func (e *engine) secretsFolder() string {
	return path.Join("/", cmp.Or(e.config.ExtraArgs.APIServer["etcd-prefix"], "registry"), "secrets")
}

// findSecrets goes by the values as etcd holds them.
func (e *engine) findSecrets(ctx context.Context, member etcd.Client, match func(value []byte) bool) (found []sdk.Ref, _ error) {
	err := member.Walk(ctx, e.secretsFolder(), func(key string, value []byte) {
		if namespace, name, _ := strings.Cut(strings.TrimPrefix(key, e.secretsFolder()+"/"), "/"); match(value) {
			found = append(found, sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name})
		}
	})
	return found, err
}

// rewriteSecrets fails unless no stale one is left.
func (e *engine) rewriteSecrets(ctx context.Context, host *sdk.Host, member etcd.Client, stale func(value []byte) bool) error {
	found, err := e.findSecrets(ctx, member, stale)
	if err != nil || len(found) == 0 {
		return err
	}
	for _, secret := range found {
		if err := sdk.IgnoreNotFound(rewrite(ctx, host, secret)); err != nil {
			return fmt.Errorf("write %s again: %w", secret, err)
		}
	}
	if found, err = e.findSecrets(ctx, member, stale); len(found) > 0 {
		return fmt.Errorf("%s is not under the present key, though it was written again", found[0])
	}
	return err
}

// rewrite changes nothing, which the API server stores all the same if it would now encrypt it otherwise.
func rewrite(ctx context.Context, host *sdk.Host, secret sdk.Ref) error {
	_, err := host.Kube.Patch(ctx, secret, sdk.Patch{Type: sdk.MergePatch, Body: []byte("{}")})
	return err
}

// joinerKey has a node that joins an encrypted cluster encrypt from its API server's first write.
type joinerKey struct {
	*engine
	// empty times a cluster that has no Secret to tell by. Calls for one component never overlap.
	empty stopwatch
}

func (j *joinerKey) component() sdk.Component {
	c := disk().UnlessChanging(j.plan).Component(joinerKeyName, sdk.EngineFiles)
	c.After, c.Before = []string{seatName}, []string{apiPodsName}
	return c
}

// plan gives way in any doubt, since [engine.planEncryption] makes up for it.
func (j *joinerKey) plan(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	r, err := readRecord(ctx, host)
	if encrypts, _ := readEncryption(host); err != nil || r.Phase != joining || encrypts || holdsData(host) {
		return keelson.Done(), err
	}
	own, ownErr := boardEncrypts(ctx, host)
	keys, err := readSecretsKeys(host)
	if err := errors.Join(ownErr, err); err != nil || own {
		return keelson.Done(), err
	}
	all, encrypted := 0, 0
	q, cause := j.quorum(ctx, host, r)
	if cause == nil {
		cause = q.Walk(ctx, j.secretsFolder(), func(_ string, value []byte) {
			if all++; keys[0].hasEncrypted(value) {
				encrypted++
			}
		})
	}
	switch {
	case (cause != nil || all == 0) && j.empty.show("") < firstSecretWithin:
		return keelson.Await("the cluster's etcd to show whether Secrets are encrypted"), nil
	case cause != nil || encrypted == 0:
		return keelson.Done(), nil
	}
	return keelson.Mend(func() error {
		if err := beginEncrypting(host, keys); err != nil || encrypted < all {
			return err
		}
		return host.WriteFile(purgedFile, []byte(keys[0].Name), 0o600)
	}, "the cluster encrypts its Secrets"), nil
}

func ownNode(ctx context.Context, host *sdk.Host) (name string, node sdk.Object, err error) {
	self, err := host.Facts.Node(ctx)
	if err == nil {
		node, err = host.Kube.Get(ctx, sdk.NodeRef(self.Name))
	}
	return self.Name, node, err
}

// annotate sets an annotation of a Node or, given "", takes it away.
func annotate(ctx context.Context, host *sdk.Host, node, key, value string) error {
	annotations := sdk.Object{key: value}
	if value == "" {
		annotations[key] = nil
	}
	body, err := json.Marshal(sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
	if err == nil {
		_, err = host.Kube.Patch(ctx, sdk.NodeRef(node), sdk.Patch{Type: sdk.MergePatch, Body: body})
	}
	return err
}

// pause paces an Apply that waits for the cluster.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Second):
		return nil
	}
}
