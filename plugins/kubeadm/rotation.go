package kubeadm

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	rotationName = "ca-rotation"
	// rotationKeyFile contains a [rotationKey], which never leaves the node.
	rotationKeyFile = pkiDir + "/rotation-key.json"
	afterRotation   = "after-rotation"
)

// rotationComponent replaces the cluster's authorities. Every node does its own part of
// each stage and says so on its Node, and any that has the keys starts the next stage.
func (d *driver) rotationComponent() sdk.Component {
	planner := disk().UnlessChanging(d.planRotation)
	c := planner.Component(rotationName, sdk.KubernetesAPI)
	c.BestEffort = true
	c.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		status, err := planner.Check(ctx, host)
		status.Drifted = !status.Ready && status.Message != awaitsNode
		return status, err
	}
	// A rotation has more steps than the host allows an attempt, and it restarts the API that it depends on.
	c.Apply = func(ctx context.Context, host *sdk.Host) error {
		for first := true; ; first = false {
			step, err := planner(ctx, host)
			if (first && err != nil) || (err == nil && (step.Status.Ready || step.Status.Message == awaitsNode)) {
				return err
			}
			awaited := step.Status.Message
			if err == nil && step.Do != nil {
				host.Log.Info("taking a step", "because", awaited)
				awaited, err = "the next step", step.Do()
			}
			if err != nil {
				awaited = fmt.Sprintf("another try, after this: %v", err)
			}
			_ = host.Progress.Report(ctx, awaited, awaited) // the work matters more
			if err := retry.Sleep(ctx, time.Second); err != nil {
				return err
			}
		}
	}
	return c
}

const awaitsNode = "the kubelet to register its Node"

func (d *driver) planRotation(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	node, err := host.OwnNode(ctx)
	if err != nil {
		return plan.Report(sdk.Waiting(awaitsNode)), sdk.IgnoreNotFound(err)
	}
	if hasKey, err := store.Exists(host, rotationKeyFile); !hasKey && progressOf(node).ID == "" {
		return plan.Done(), err
	}
	r, err := readRotation(ctx, host)
	aside := sdk.Ready().WithRecheck(plan.WhileReady)
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		return plan.Fix(func() error { return d.endRotation(ctx, host, node.Ref().Name) }, "the rotation is over"), nil
	case errors.Is(err, errUnsigned):
		return plan.Report(aside.WithWarning(`%v, so it is passed over: "keelson cluster rotate-ca" replaces it`, err)), nil
	case err != nil:
		return plan.Step{}, err
	case !r.includes(node):
		return plan.Report(
			aside.WithWarning(`a rotation leaves this node out: to take it in, run "keelson cluster rotate-ca" again`)), nil
	}
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
		return plan.Await("this slot to be committed, before the authorities change"), err
	}
	if !d.isWorker() && !filesHaveFollowed(ctx, host) {
		return plan.Await("this node's certificates to be issued again"), nil
	}
	own, err := d.planOwnPart(ctx, host, r, node)
	if err != nil || own.Do != nil || d.isWorker() {
		return own, err
	}
	shared, err := d.planSharedPart(ctx, host, r)
	if shared.Do == nil && !r.isThrough(node) {
		return own, nil
	}
	return shared, err
}

// filesHaveFollowed says whether all that comes from the authorities is from those that the node now has.
func filesHaveFollowed(ctx context.Context, host *sdk.Host) bool {
	pending, _ := store.Exists(host, nextFile)
	derived, _ := plan.FileSet(derivedFiles).Check(ctx, host) // kubeadm-files reports what is wrong
	return !pending && derived.Ready && !slices.ContainsFunc(credentials(), func(c credential) bool {
		_, err := c.inspect(host, time.Now())
		return err != nil
	})
}

func (d *driver) planOwnPart(ctx context.Context, host *sdk.Host, r rotation, node sdk.Object) (plan.Step, error) {
	self, said := node.Ref().Name, progressOf(node)
	key, cause := readRotationKey(ctx, host, r.ID)
	if cause != nil {
		return plan.Fix(func() error { return makeRotationKey(host, r.ID) }, "this node has no key for the rotation"), nil
	}
	if said.ID != r.ID || said.Key != key.public {
		said = progress{ID: r.ID, Key: key.public, Stage: gathering}
		return plan.Fix(func() error {
			return said.publish(ctx, host, self)
		}, "the cluster does not know this node's key"), nil
	}
	take := d.planAuthorities
	if d.isWorker() {
		take = planWorkerAuthority
	}
	if step, err := take(ctx, host, r, key); !step.Status.Ready {
		return step, err
	}
	if said.Stage >= r.Stage {
		return plan.Await("the other nodes to %s; a control plane's status names them", r.Stage), nil
	}
	if status, err := d.awaitRestarts(ctx, host, self); !status.Ready {
		return plan.Await("%s", status.Message), err
	}
	return plan.Fix(func() error {
		// The kubelet would keep its pods' tokens for most of an hour, and some are from a server that had yet to switch.
		if r.Stage == refreshing {
			if err := host.Services.Restart(ctx, kubeletService); err != nil {
				return err
			}
		}
		said.Stage = r.Stage
		return said.publish(ctx, host, self)
	}, "this node has done its part to %s", r.Stage), nil
}

func (d *driver) awaitRestarts(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	if d.isWorker() {
		content, err := os.ReadFile(host.Path(kubeletKubeconfig))
		if config, _ := bootstrap.ParseKubeconfig(content); string(config.Authority) != storedCA(host) {
			return sdk.Waiting("%s to follow", kubeletKubeconfig), err
		}
	}
	if status, err := plan.FileSet(d.kubeletFiles).Check(ctx, host); !status.Ready || d.isWorker() {
		return sdk.Status{Ready: status.Ready, Message: "the kubelet to restart"}, err
	}
	return awaitPods(ctx, host, self)
}

// planAuthorities takes the files of a control plane or a witness to the stage.
// They go one at a time, for etcd's quorum.
func (d *driver) planAuthorities(ctx context.Context, host *sdk.Host, r rotation, key rotationKey) (plan.Step, error) {
	stored, err := readAuthorityFiles(host)
	if err != nil || stageOf(stored[clusterCA().public], r.CA) >= r.Stage.ofFiles() {
		return plan.Step{Status: sdk.Status{Ready: err == nil}}, err
	}
	next := newAmong(stored, r.CA)
	if next == nil && r.Grants[key.public] == nil {
		return plan.Await("another control plane to seal the new authorities to this node"), nil
	} else if next == nil {
		if next, err = key.open(r); err != nil {
			return plan.Step{}, err
		}
	}
	q, err := localQuorum(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	if absent := q.Absent(ctx, q.List); len(absent) > 0 {
		return awaitMember(absent[0].String(), "answer"), nil
	}
	for _, member := range q.List {
		node, err := host.Kube.Get(ctx, sdk.NodeRef(member.String()))
		if member.String() < q.Node.Name && !r.isThrough(node) {
			return awaitMember(member.String(), r.Stage.String()), sdk.IgnoreNotFound(err)
		}
	}
	for name := range stored {
		stored[name] = bundleAt(r.Stage, stored[name], next[name])
	}
	return plan.Fix(func() error {
		return store.WriteJSON(host, nextFile, stored)
	}, "it is this node's turn to %s", r.Stage), nil
}

func awaitMember(name, verb string) plan.Step {
	return plan.Await(`node %s to %s, or if it is lost for "keelson cluster remove-member %[1]s"`, name, verb)
}

// planWorkerAuthority takes a worker's CA to the stage, and gives its kubelet a new key.
func planWorkerAuthority(ctx context.Context, host *sdk.Host, r rotation, key rotationKey) (plan.Step, error) {
	stored := storedCA(host)
	if stageOf(stored, r.CA) < r.Stage.ofFiles() && r.Stage < switching {
		return plan.Fix(func() error {
			return installWorkerCA(host, bundleAt(r.Stage, stored, r.CA))
		}, "this node has yet to %s", r.Stage), nil
	} else if r.Stage < switching {
		return plan.Done(), nil
	}
	if current, err := loadCombined(host, kubeletClientCert); err != nil || !signedByAny(current.Leaf, r.CA) {
		pair := []byte(certificatePEM(r.Grants[key.public]) + key.PEM)
		if _, err := tls.X509KeyPair(pair, pair); err != nil {
			return plan.Await("a control plane to sign this node's new certificate"), nil
		}
		return plan.Fix(func() error {
			return installKubeletPair(host, bundleAt(switching, stored, r.CA), pair)
		}, "the kubelet's certificate is from the old CA"), nil
	}
	if r.Stage == dropping && stageOf(stored, r.CA) < dropping {
		// Only then does the controller manager sign with the new CA, which the kubelet's new serving key needs.
		nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node", Labels: controlPlaneRole})
		if err != nil ||
			slices.ContainsFunc(nodes, func(node sdk.Object) bool { return r.includes(node) && !r.isThrough(node) }) {
			return plan.Await("the control planes to %s", r.Stage), err
		}
		return plan.Fix(func() error {
			return errors.Join(store.Erase(host, kubeletServerCert), installWorkerCA(host, r.CA))
		}, "this node has yet to %s", r.Stage), nil
	}
	// The backup copy shows a step that was cut off, since it comes last.
	wanted := bundleAt(max(r.Stage, stageOf(stored, r.CA)), stored, r.CA)
	backup, _ := os.ReadFile(host.Path(path.Join(backupDir, clusterCA().public)))
	if stored != wanted || string(backup) != wanted {
		return plan.Fix(func() error { return installWorkerCA(host, wanted) }, "this node has yet to %s", r.Stage), nil
	}
	return plan.Done(), nil
}

// installWorkerCA keeps a backup copy, since the drop-in's CA can no longer stand in for a damaged file.
func installWorkerCA(host *sdk.Host, bundle string) error {
	if err := host.WriteFile(path.Join(pkiDir, clusterCA().public), []byte(bundle), 0o644); err != nil {
		return err
	}
	return host.WriteFile(path.Join(backupDir, clusterCA().public), []byte(bundle), 0o644)
}

// endRotation takes a snapshot, since no repair goes back to one that has the old authorities.
func (d *driver) endRotation(ctx context.Context, host *sdk.Host, self string) error {
	tookPart, err := store.Exists(host, rotationKeyFile)
	if tookPart && !d.isWorker() && d.config.Snapshots.Every > 0 {
		_, err = d.snapshots.Take(ctx, host, afterRotation)
	}
	if err != nil {
		return err
	}
	doomed := []string{rotationKeyFile}
	if len(bootstrap.KeyIDs(storedCA(host))) == 1 {
		doomed = append(doomed, signerCert, keyOf(signerCert))
	}
	if err := store.Erase(host, doomed...); err != nil {
		return err
	}
	return kubeobject.Annotate(ctx, host, self, rotationAnnotation, "")
}
