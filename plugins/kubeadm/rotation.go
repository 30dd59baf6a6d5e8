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

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	rotationName = "ca-rotation"
	// rotationKeyFile holds a [rotationKey], which never leaves the node.
	rotationKeyFile = pkiDir + "/rotation-key.json"
	afterRotation   = "after-rotation"
)

// rotationComponent replaces the cluster's authorities. Every node does its own part of
// each stage and says so on its Node, and any that holds the keys starts the next stage.
func (e *engine) rotationComponent() sdk.Component {
	plan := disk().UnlessChanging(e.planRotation)
	c := plan.Component(rotationName, sdk.KubernetesAPI)
	c.BestEffort = true
	c.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		status, err := plan.Check(ctx, host)
		status.Drifted = !status.Ready && status.Message != awaitsNode
		return status, err
	}
	// A rotation has more steps than the host allows an attempt, and it restarts the API that it depends on.
	c.Apply = func(ctx context.Context, host *sdk.Host) error {
		for first := true; ; first = false {
			step, err := plan(ctx, host)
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
			if err := pause(ctx); err != nil {
				return err
			}
		}
	}
	return c
}

const awaitsNode = "the kubelet to register its Node"

func (e *engine) planRotation(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
	self, node, err := ownNode(ctx, host)
	if err != nil {
		return settled(sdk.Waiting(awaitsNode)), sdk.IgnoreNotFound(err)
	}
	if hasKey, err := keelson.Exists(host, rotationKeyFile); !hasKey && progressOf(node).ID == "" {
		return keelson.Done(), err
	}
	r, err := readRotation(ctx, host)
	aside := sdk.Ready().WithRecheck(whileReady)
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		return keelson.Mend(func() error { return e.endRotation(ctx, host, self) }, "the rotation is over"), nil
	case errors.Is(err, errUnsigned):
		return settled(aside.WithWarning(`%v, so it is passed over: "keelson cluster rotate-ca" replaces it`, err)), nil
	case err != nil:
		return keelson.Step{}, err
	case !r.includes(node):
		return settled(aside.WithWarning(`a rotation leaves this node out: to take it in, run "keelson cluster rotate-ca" again`)), nil
	}
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil {
		return keelson.Await("this slot to be committed, before the authorities change"), err
	}
	if !e.isWorker() && !filesHaveFollowed(ctx, host) {
		return keelson.Await("this node's certificates to be issued again"), nil
	}
	own, err := e.planOwnPart(ctx, host, r, node)
	if err != nil || own.Do != nil || e.isWorker() {
		return own, err
	}
	shared, err := e.planSharedPart(ctx, host, r)
	if shared.Do == nil && !r.isThrough(node) {
		return own, nil
	}
	return shared, err
}

// filesHaveFollowed says whether all that comes from the authorities is from those that the node now has.
func filesHaveFollowed(ctx context.Context, host *sdk.Host) bool {
	pending, _ := keelson.Exists(host, nextFile)
	derived, _ := keelson.FileSet(derivedFiles).Check(ctx, host) // kubeadm-files reports what is wrong
	return !pending && derived.Ready && !slices.ContainsFunc(credentials(), func(c credential) bool {
		_, err := c.inspect(host, time.Now())
		return err != nil
	})
}

func (e *engine) planOwnPart(ctx context.Context, host *sdk.Host, r rotation, node sdk.Object) (keelson.Step, error) {
	self, said := node.Ref().Name, progressOf(node)
	key, cause := readRotationKey(ctx, host, r.ID)
	if cause != nil {
		return keelson.Mend(func() error { return makeRotationKey(host, r.ID) }, "this node has no key for the rotation"), nil
	}
	if said.ID != r.ID || said.Key != key.public {
		said = progress{ID: r.ID, Key: key.public, Stage: gathering}
		return keelson.Mend(func() error { return said.publish(ctx, host, self) }, "the cluster does not know this node's key"), nil
	}
	take := e.planAuthorities
	if e.isWorker() {
		take = planWorkerAuthority
	}
	if step, err := take(ctx, host, r, key); !step.Status.Ready {
		return step, err
	}
	if said.Stage >= r.Stage {
		return keelson.Await("the other nodes to %s; a control plane's status names them", r.Stage), nil
	}
	if status, err := e.awaitRestarts(ctx, host, self); !status.Ready {
		return keelson.Await("%s", status.Message), err
	}
	return keelson.Mend(func() error {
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

func (e *engine) awaitRestarts(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	if e.isWorker() {
		content, err := os.ReadFile(host.Path(kubeletKubeconfig))
		if config, _ := bootstrap.ParseKubeconfig(content); string(config.Authority) != heldCA(host) {
			return sdk.Waiting("%s to follow", kubeletKubeconfig), err
		}
	}
	if status, err := keelson.FileSet(e.kubeletFiles).Check(ctx, host); !status.Ready || e.isWorker() {
		return sdk.Status{Ready: status.Ready, Message: "the kubelet to restart"}, err
	}
	return awaitPods(ctx, host, self)
}

// planAuthorities takes the files of a control plane or a witness to the stage. They go one at a time, for etcd's quorum.
func (e *engine) planAuthorities(ctx context.Context, host *sdk.Host, r rotation, key rotationKey) (keelson.Step, error) {
	held, err := readAuthorityFiles(host)
	if err != nil || stageOf(held[clusterCA().public], r.CA) >= r.Stage.ofFiles() {
		return keelson.Step{Status: sdk.Status{Ready: err == nil}}, err
	}
	next := newAmong(held, r.CA)
	if next == nil && r.Grants[key.public] == nil {
		return keelson.Await("another control plane to seal the new authorities to this node"), nil
	} else if next == nil {
		if next, err = key.open(r); err != nil {
			return keelson.Step{}, err
		}
	}
	q, err := localQuorum(ctx, host)
	if err != nil {
		return keelson.Step{}, err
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
	for name := range held {
		held[name] = bundleAt(r.Stage, held[name], next[name])
	}
	return keelson.Mend(func() error { return keelson.WriteJSON(host, nextFile, held) }, "it is this node's turn to %s", r.Stage), nil
}

func awaitMember(name, verb string) keelson.Step {
	return keelson.Await(`node %s to %s, or if it is lost for "keelson cluster remove-member %[1]s"`, name, verb)
}

// planWorkerAuthority takes a worker's CA to the stage, and gives its kubelet a new key.
func planWorkerAuthority(ctx context.Context, host *sdk.Host, r rotation, key rotationKey) (keelson.Step, error) {
	held := heldCA(host)
	if stageOf(held, r.CA) < r.Stage.ofFiles() && r.Stage < switching {
		return keelson.Mend(func() error { return installWorkerCA(host, bundleAt(r.Stage, held, r.CA)) }, "this node has yet to %s", r.Stage), nil
	} else if r.Stage < switching {
		return keelson.Done(), nil
	}
	if current, err := loadCombined(host, kubeletClientCert); err != nil || !signedByAny(current.Leaf, r.CA) {
		pair := []byte(certificatePEM(r.Grants[key.public]) + key.PEM)
		if _, err := tls.X509KeyPair(pair, pair); err != nil {
			return keelson.Await("a control plane to sign this node's new certificate"), nil
		}
		return keelson.Mend(func() error {
			return installKubeletPair(host, bundleAt(switching, held, r.CA), pair)
		}, "the kubelet's certificate is from the old CA"), nil
	}
	if r.Stage == dropping && stageOf(held, r.CA) < dropping {
		// Only then does the controller manager sign with the new CA, which the kubelet's new serving key needs.
		nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node", Labels: controlPlaneRole})
		if err != nil || slices.ContainsFunc(nodes, func(node sdk.Object) bool { return r.includes(node) && !r.isThrough(node) }) {
			return keelson.Await("the control planes to %s", r.Stage), err
		}
		return keelson.Mend(func() error {
			return errors.Join(keelson.Erase(host, kubeletServerCert), installWorkerCA(host, r.CA))
		}, "this node has yet to %s", r.Stage), nil
	}
	// The spare shows a step that was cut off, since it comes last.
	wanted := bundleAt(max(r.Stage, stageOf(held, r.CA)), held, r.CA)
	if spare, _ := os.ReadFile(host.Path(path.Join(spareDir, clusterCA().public))); held != wanted || string(spare) != wanted {
		return keelson.Mend(func() error { return installWorkerCA(host, wanted) }, "this node has yet to %s", r.Stage), nil
	}
	return keelson.Done(), nil
}

// installWorkerCA keeps a spare, since the drop-in's CA can no longer stand in for a damaged file.
func installWorkerCA(host *sdk.Host, bundle string) error {
	if err := host.WriteFile(path.Join(pkiDir, clusterCA().public), []byte(bundle), 0o644); err != nil {
		return err
	}
	return host.WriteFile(path.Join(spareDir, clusterCA().public), []byte(bundle), 0o644)
}

// endRotation takes a snapshot, since no repair goes back to one that has the old authorities.
func (e *engine) endRotation(ctx context.Context, host *sdk.Host, self string) error {
	tookPart, err := keelson.Exists(host, rotationKeyFile)
	if tookPart && !e.isWorker() && e.config.Snapshots.Every > 0 {
		_, err = e.snapshots.Take(ctx, host, afterRotation)
	}
	if err != nil {
		return err
	}
	doomed := []string{rotationKeyFile}
	if len(bootstrap.KeyIDs(heldCA(host))) == 1 {
		doomed = append(doomed, signerCert, keyOf(signerCert))
	}
	if err := keelson.Erase(host, doomed...); err != nil {
		return err
	}
	return annotate(ctx, host, self, rotationAnnotation, "")
}
