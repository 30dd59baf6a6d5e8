package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/skew"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	beforeUpgrade = "before-upgrade"
	beforeRetry   = "before-retry"
	retryCommand  = "retry-kubernetes"
	// keptUpgradeSnapshots covers this upgrade and the one before, and as many retries. Each step adds one.
	keptUpgradeSnapshots = 2
)

// upgrader takes the control plane to the image's version, one minor version at
// a time: etcd, the API server, the controllers, and then the kubelet. For the
// pods it only changes the [podState], which the components that keep them follow.
type upgrader struct {
	*driver
	// Calls for one component never overlap.
	probation probation
	kubelet   skew.KubeletUpgrade
}

// component does not need the API, since it has to put back a server that never answers.
func (u *upgrader) component() sdk.Component {
	c := disk().UnlessChanging(u.plan).Component(wellknown.KubernetesVersion, sdk.Kubelet)
	c.After = []string{voteName}
	c.Images = append(u.release.imagesOf(controllerManager, scheduler), u.release.stepImages()...)
	c.Guard = refuseWhileUpgrading
	c.Commands = []sdk.Command{
		{Name: retryCommand, Summary: "Try a failed upgrade of Kubernetes again", Run: retryUpgrade},
	}
	return c
}

func (u *upgrader) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	image, imageErr := readRendered(ctx, host)
	stored, err := readPodState(ctx, host)
	if err := errors.Join(trialErr, imageErr, err); err != nil {
		return plan.Step{}, err
	}
	r := stored.following(image.pods())
	running := r.Pods[apiServer].Version
	switch {
	case !maps.Equal(r.Pods, stored.Pods) || !maps.Equal(r.Upgrade.Pods, stored.Upgrade.Pods):
		return r.saving(ctx, host, "the static pods are not saved yet"), nil
	case len(r.Upgrade.Pods) > 0:
		return u.planProbation(ctx, host, r, image)
	}
	order := running.Compare(image.Version)
	if order < 0 {
		if step := planBindings(ctx, host); !step.Status.Ready {
			return step, nil
		}
	}
	kubelet, err := u.kubelet.Plan(ctx, host, running)
	if !kubelet.Status.Ready {
		return kubelet, err
	}
	ready := kubelet.Status.WithOutput(sdk.OutputVersion, running.String())
	switch {
	case order > 0:
		return plan.Report(ready.WithWarning("the control plane stays at %s, with the settings that it had: "+
			"this image has %s, and Kubernetes is never downgraded", running, image.Version)), nil
	case order == 0 && r.Pods.newest() != running:
		return plan.Report(ready.WithWarning("etcd stays as Kubernetes %s has it, since an older one cannot read its data",
			r.Pods.newest())), nil
	case order == 0:
		return plan.Report(ready), nil
	case onTrial:
		return plan.Report(ready.WithWarning("the control plane stays at %s until this slot is committed, "+
			"and then goes to %s", running, image.Version)), nil
	case r.Upgrade.Failure != "" && r.Upgrade.Inputs == image.Inputs:
		return plan.Refuse(`the upgrade of Kubernetes to %s failed, `+
			`and %s runs again: %s; fix the cause, and run "keelson %s"`,
			r.Upgrade.To, running, r.Upgrade.Failure, retryCommand), nil
	}
	return u.planStart(ctx, host, r, image, ready.WithOutput(wellknown.OutputBehind, "true"))
}

// planBindings adds this release's role bindings ahead of the cluster's other objects, which
// wait for the upgrade. The image's kubeadm has issued its certificates already, and they need them.
func planBindings(ctx context.Context, host *sdk.Host) plan.Step {
	for _, object := range bootstrapRights() {
		if object.Ref().Kind != "ClusterRoleBinding" {
			continue
		}
		if _, err := host.Kube.Get(ctx, object.Ref()); errors.Is(err, sdk.ErrNotFound) {
			return plan.Fix(func() error { return host.Kube.Apply(ctx, object) }, "%s is missing", object.Ref())
		} else if err != nil {
			return plan.Await("the API server to answer")
		}
	}
	return plan.Done()
}

func (r podState) saving(ctx context.Context, host *sdk.Host, format string, args ...any) plan.Step {
	return plan.Fix(func() error { return store.SaveState(ctx, host, podStateKey, r) }, format, args...)
}

func (u *upgrader) planStart(
	ctx context.Context, host *sdk.Host, r podState, image rendered, ready sdk.Status,
) (plan.Step, error) {
	running := r.Pods[apiServer].Version
	to := u.release.after(running).number
	q, cause := localQuorum(ctx, host)
	if cause != nil {
		return plan.Await("etcd to answer, before Kubernetes goes to %s", to), nil
	}
	if absent := q.Absent(ctx, q.List); len(absent) > 0 {
		return plan.Await(`etcd member %s to come back, or for "keelson cluster remove-member %[1]s", `+
			`before Kubernetes goes to %s`, absent[0], to), nil
	}
	// Waiting for a peer's upgrade must not keep a rollout from getting to that peer.
	if obstacle, err := u.findObstacle(ctx, host, q.Node.Name, to); err != nil {
		return plan.Await("the API server to answer, before Kubernetes goes to %s", to), nil
	} else if obstacle != "" {
		return plan.Report(ready.WithWarning("the control plane does not go to %s while %s", to, obstacle)), nil
	}
	return plan.Fix(func() error {
		if err := u.start(ctx, host, r, image, to); err != nil {
			return fmt.Errorf("the upgrade to %s has not begun: %w", to, err)
		}
		return nil
	}, "the control plane runs %s, and this image has %s", running, image.Version), nil
}

func (u *upgrader) start(ctx context.Context, host *sdk.Host, r podState, image rendered, to addon.Version) error {
	pods, err := u.podsOf(ctx, host, to, image)
	if err != nil {
		return err
	}
	// The next boot would refuse data that is two steps past the stored version.
	if err := u.keepClusterSettings(ctx, host, true); err != nil {
		return err
	}
	snapshot, err := u.snapshotBeforeUpgrade(ctx, host, r.Upgrade)
	if err != nil {
		return err
	}
	r.Upgrade = attempt{To: to, Inputs: image.Inputs, Snapshot: snapshot}
	return r.saveNext(ctx, host, pods)
}

func (r podState) saveNext(ctx context.Context, host *sdk.Host, pods podSet) error {
	next, err := r.advance(ctx, host, pods)
	if err != nil {
		return err
	}
	return store.SaveState(ctx, host, podStateKey, next)
}

// snapshotBeforeUpgrade keeps retries from displacing the first try's snapshot,
// which may be the last that the older version can restore.
func (d *driver) snapshotBeforeUpgrade(ctx context.Context, host *sdk.Host, earlier attempt) (string, error) {
	kind := beforeUpgrade
	if earlier.Snapshot != "" {
		kind = beforeRetry
	}
	snapshot, err := d.snapshots.Take(ctx, host, kind)
	if err != nil {
		return "", err
	}
	return snapshot, d.snapshots.Rotate(ctx, host, kind, keptUpgradeSnapshots+len(d.release.steps))
}

// findObstacle describes a node that has to move before this control plane goes to a version.
func (d *driver) findObstacle(ctx context.Context, host *sdk.Host, own string, to addon.Version) (string, error) {
	peers, peersErr := skew.OtherControlPlanes(ctx, host)
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err := errors.Join(peersErr, err); err != nil {
		return "", err
	}
	releases := map[string]string{}
	for _, node := range nodes {
		name := node.Ref().Name
		releases[name] = node.String("metadata", "annotations", socket.ReleaseAnnotation)
		kubelet := skew.KubeletOf(node)
		if name != own && !kubelet.IsZero() && to.Minor-kubelet.Minor > controlplane.KubeletLag {
			return fmt.Sprintf("node %s has kubelet %s, which would be too old: upgrade that node, or delete it",
				name, kubelet), nil
		}
	}
	// No reboot comes between steps, so peers are due at the same moment, and one may yet be undoing its last.
	stepping := len(d.release.steps) > 0
	for _, peer := range peers {
		switch {
		case peer.Version.Minor < to.Minor-1, stepping && peer.SureMinor() < to.Minor-1:
			return peer.String() + ": API servers may be one minor version apart", nil
		case stepping && peer.SureMinor() < to.Minor && peer.Node < own && releases[peer.Node] == releases[own]:
			return peer.String() + ": control planes take each step in the order of their names", nil
		}
	}
	return "", nil
}

// advance follows pods that work with the next ones. etcd is kept as soon as it
// works, since it may have converted its data; the rest stand or fall together.
func (r podState) advance(ctx context.Context, host *sdk.Host, image podSet) (podState, error) {
	r.Pods = r.Pods.adopting(image, r.Upgrade.To)
	tried := r.Upgrade.Pods.with(nil)
	if pod, works := tried[etcdPod]; works {
		r.Pods = r.Pods.with(podSet{etcdPod: pod})
		delete(tried, etcdPod)
	}
	containers, err := host.Runtime.Running(ctx, systemNamespace)
	for _, stage := range [][]string{{etcdPod}, {apiServer}, {controllerManager, scheduler}} {
		if image[stage[0]].Version != r.Upgrade.To || r.Pods.with(tried)[stage[0]].Version.Compare(r.Upgrade.To) >= 0 {
			continue
		}
		for _, name := range stage {
			tried[name] = image[name]
		}
		r.Upgrade.Pods, r.Upgrade.Replaces = tried, containerIDs(containers, stage...)
		return r, err
	}
	// Another image may have been booted meanwhile, which cannot make the pods that are left.
	if _, whole := tried[scheduler]; whole {
		r.Pods = r.Pods.with(tried)
	}
	if r.Pods[apiServer].Version.Compare(r.Upgrade.To) < 0 {
		return podState{Pods: r.Pods, Upgrade: r.Upgrade.unfinished()}, err
	}
	return podState{Pods: r.Pods}, err
}

func (u *upgrader) planProbation(ctx context.Context, host *sdk.Host, r podState, image rendered) (plan.Step, error) {
	names := slices.Sorted(maps.Keys(r.Upgrade.Pods))
	pods := strings.Join(names, ", ")
	verdict, err := u.probation.check(ctx, host, r.Upgrade, names)
	switch {
	case err != nil:
		return plan.Step{}, err
	case verdict.works:
		return plan.Fix(func() error {
			next, err := u.podsOf(ctx, host, r.Upgrade.To, image)
			if err != nil {
				return err
			}
			return r.saveNext(ctx, host, next)
		}, "the upgrade to %s is past %s", r.Upgrade.To, pods), nil
	case verdict.failingFor > u.config.UpgradeTimeout:
		r.Upgrade.Pods, r.Upgrade.Replaces = nil, nil
		r.Upgrade.Failure = fmt.Sprintf("it waited %s for %s%s",
			u.config.UpgradeTimeout, verdict.awaited, u.lastLogLine(host, verdict.pod))
		return r.saving(ctx, host, "the upgrade to %s has to be undone", r.Upgrade.To), nil
	}
	return plan.Report(sdk.Waiting("%s, in the upgrade to %s",
		verdict.awaited, r.Upgrade.To).WithRecheck(time.Second)), nil
}

func refuseWhileUpgrading(ctx context.Context, host *sdk.Host, _ sdk.Disruption) error {
	r, err := readPodState(ctx, host)
	if len(r.Upgrade.Pods) > 0 {
		return fmt.Errorf("this node is upgrading Kubernetes to %s", r.Upgrade.To)
	}
	return err
}

func retryUpgrade(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	if len(call.Args) > 0 {
		return fmt.Errorf("%s takes no arguments", retryCommand)
	}
	r, err := readPodState(ctx, host)
	if err != nil {
		return err
	} else if r.Upgrade.Failure == "" {
		return errors.New("no upgrade of Kubernetes has failed on this node")
	}
	again := podState{Pods: r.Pods, Upgrade: r.Upgrade.unfinished()}
	if err := store.SaveState(ctx, host, podStateKey, again); err != nil {
		return err
	}
	_, err = fmt.Fprintf(call.Stdout, "The upgrade will be tried again: \"keelson why %s\" follows it.\n",
		wellknown.KubernetesVersion)
	return err
}
