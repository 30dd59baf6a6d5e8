package assets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
)

const controlPlaneName = "control-plane"

// controlPlane is ready when the self-hosted control plane runs and nothing is
// left of the temporary one. It goes by what it finds on the node; losing what
// it remembers costs only time. That needs no lock: Apply and Check never overlap.
type controlPlane struct {
	*node
	// awaited is what the last Check waited for. An Apply that follows such a
	// Check means that the host has seen no progress for too long.
	awaited string
	// failure ended the last attempt.
	failure error
	// handedOver is set from the teardown until the successors have taken over.
	handedOver bool
	leaders    election.Leaders
}

func (c *controlPlane) component() sdk.Component {
	return sdk.Component{
		Name:  controlPlaneName,
		Needs: []string{sdk.Kubelet, etcdName},
		Apply: c.apply,
		Check: c.check,
		Stop:  func(_ context.Context, host *sdk.Host) error { return tearDown(host) },
	}
}

func (c *controlPlane) apply(ctx context.Context, host *sdk.Host) error {
	stalledOn := c.awaited
	c.awaited, c.failure = "", nil
	if stalledOn != "" {
		c.handedOver = false
	}
	next, err := c.plan(ctx, host)
	if err == nil && next.Do != nil {
		host.Log.Info("taking a step", "because", next.Status.Message)
		return next.Do()
	}
	if present, _ := installed(ctx, host); present && stalledOn != "" {
		c.failure = fmt.Errorf("the temporary control plane was taken away, after it waited too long for %s", stalledOn)
		return sdk.Permanent(errors.Join(c.failure, tearDown(host)))
	}
	return err
}

func (c *controlPlane) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if c.failure != nil {
		// Reading nothing keeps the end of its own pods from bringing the next attempt forward.
		return sdk.Drifted("%v", c.failure), nil
	}
	next, err := c.plan(ctx, host)
	if c.awaited = ""; err != nil {
		c.awaited = fmt.Sprintf("a check of the node (%v)", err)
	} else if !next.Status.Ready && next.Do == nil {
		c.awaited = next.Status.Message
	}
	return next.Status, err
}

func (c *controlPlane) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	pods, _, err := podsInForce(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	now, err := runningContainers(ctx, host, pods)
	if err != nil {
		return plan.Step{}, err
	}
	present, err := installed(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	install := func() error { return c.install(host, pods) }
	if present {
		return c.planHandover(ctx, host, now, pods, install)
	}
	if missing := c.missing(ctx, host, now); missing != nil {
		if c.handedOver && missing.hosted.clashesWith(missing.temporary) {
			return wait("the kubelet to start the self-hosted %s again, now that its port is free", missing.name), nil
		}
		return plan.Fix(install, "the self-hosted %s does not run", missing.name), nil
	}
	if len(now.temporary) > 0 {
		return wait("the temporary control plane to end"), nil
	}
	if c.handedOver {
		release := func() error { return c.releaseLeases(ctx, host, now) }
		return plan.Fix(release, "the temporary control plane may still hold leases"), nil
	}
	status, err := c.leaders.Check(ctx, host, c.leases())
	return plan.Step{Status: status}, err
}

func wait(format string, args ...any) plan.Step {
	return plan.Step{Status: sdk.Waiting(format, args...)}
}

// missing returns a part that nothing self-hosted runs, as far as this node can tell.
func (c *controlPlane) missing(ctx context.Context, host *sdk.Host, now containers) *part {
	for _, p := range c.parts {
		if now.count(p.hosted) > 0 {
			continue
		}
		if p.mustRunHere() {
			return &p
		}
		if status, err := host.Kube.Check(ctx, p.condition()); err == nil && !status.Ready {
			return &p
		}
	}
	return nil
}

func (p part) mustRunHere() bool {
	return p.name == assetdir.APIServer || p.hosted.owner.Ref().Kind == "DaemonSet"
}

func (p part) condition() sdk.Condition {
	ref := p.hosted.owner.Ref()
	ref.Namespace = namespaceOf(p.hosted.owner)
	return sdk.Condition{Object: ref}
}

// releaseLeases saves the successors 15 seconds, if no other node or pod could be holding a Lease.
func (c *controlPlane) releaseLeases(ctx context.Context, host *sdk.Host, now containers) error {
	c.handedOver = false
	members, err := host.Facts.Cluster(ctx)
	others := len(slices.DeleteFunc(members, func(m sdk.Member) bool { return m.Role != sdk.ControlPlane })) > 1
	if err == nil && !others && !slices.ContainsFunc(c.parts, func(p part) bool { return now.count(p.hosted) != 1 }) {
		err = c.leases().Release(ctx, host)
	}
	if err != nil {
		host.Log.Info("leaving the leases to run out", "because", err)
	}
	return nil
}

// containers are those that run on this node.
type containers struct{ temporary, others []sdk.Container }

func runningContainers(ctx context.Context, host *sdk.Host, pods []sdk.Object) (now containers, err error) {
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return now, err
	}
	running, err := host.Runtime.Running(ctx, "")
	for _, container := range running {
		// The kubelet adds the node's name to a static pod's.
		if slices.ContainsFunc(pods, func(pod sdk.Object) bool {
			return container.Namespace+"/"+container.Pod == fullName(pod)+"-"+facts.Name
		}) {
			now.temporary = append(now.temporary, container)
		} else {
			now.others = append(now.others, container)
		}
	}
	return now, err
}

// count says how many containers run a self-hosted program.
func (c containers) count(p program) (count int) {
	for _, container := range c.others {
		if container.Name == p.container.String("name") &&
			strings.HasPrefix(container.Namespace+"/"+container.Pod, fullName(p.owner)) {
			count++
		}
	}
	return count
}
