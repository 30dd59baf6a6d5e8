package node

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

// nodeCheck is the part of a Check that needs this node's Node.
type nodeCheck func(sdk.Object, sdk.NodeFacts) (sdk.Status, error)

// checkNode runs the check once there is a Node.
func checkNode(ctx context.Context, host *sdk.Host, check nodeCheck) (sdk.Status, error) {
	facts, err := host.Facts.Node(ctx)
	var node sdk.Object
	if err == nil {
		node, err = host.Kube.Get(ctx, sdk.NodeRef(facts.Name))
	}
	if errors.Is(err, sdk.ErrNotFound) {
		return sdk.Waiting("the kubelet to register Node %s", facts.Name), nil
	} else if err != nil {
		return sdk.Status{}, err
	}
	return check(node, facts)
}

func registrationComponent() sdk.Component {
	return sdk.Component{
		Name:  registrationName,
		Needs: []string{sdk.KubernetesAPI},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return checkNode(ctx, host, func(sdk.Object, sdk.NodeFacts) (sdk.Status, error) { return sdk.Ready(), nil })
		},
	}
}

// podNetworkComponent needs nothing of an add-on that brings the network, so
// that both can provide the capability.
func podNetworkComponent() sdk.Component {
	return sdk.Component{
		Name:     "node-ready",
		Provides: []string{sdk.PodNetwork},
		Needs:    []string{podRangeName},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return checkNode(ctx, host, func(node sdk.Object, facts sdk.NodeFacts) (sdk.Status, error) {
				return nodeReadiness(node, facts), nil
			})
		},
	}
}

// podRangeComponent is no part of the pod network's capability: what wraps the
// bridge, as Multus does, comes before that and cannot start without the bridge's config.
func (b bridge) podRangeComponent() sdk.Component {
	return sdk.Component{
		Name:     podRangeName,
		Provides: []string{cni.Primary},
		Needs:    []string{bridgeName, registrationName},
		Apply:    b.adoptPodRange,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return checkNode(ctx, host, func(node sdk.Object, _ sdk.NodeFacts) (sdk.Status, error) {
				return b.checkPodRange(ctx, host, node)
			})
		},
	}
}

func (b bridge) checkPodRange(ctx context.Context, host *sdk.Host, node sdk.Object) (sdk.Status, error) {
	if on, err := b.enabled(ctx, host); !on || err != nil {
		return sdk.Ready(), err
	}
	if given, err := b.newPodRange(ctx, host, node); given != "" || err != nil {
		return sdk.Drifted("the cluster gave this node the pod range %s", given), err
	}
	used, err := b.podRanges(ctx, host)
	if len(used) == 0 {
		return sdk.Waiting("the controller manager to give %s a pod range", node.Ref()), err
	}
	return sdk.Ready(), err
}

// newPodRange returns the Node's range if the bridge has to move to it. A node
// on its own can clash with nobody, and a move would cut off its running pods.
func (b bridge) newPodRange(ctx context.Context, host *sdk.Host, node sdk.Object) (string, error) {
	if on, err := b.enabled(ctx, host); !on || err != nil {
		return "", err
	}
	given := rangesOf(node).String()
	used, err := b.podRanges(ctx, host)
	if err != nil || given == "" || given == used.String() {
		return "", err
	}
	if members, err := host.Facts.Cluster(ctx); err != nil || (len(members) < 2 && len(used) > 0) {
		return "", err
	}
	return given, nil
}

func (b bridge) adoptPodRange(ctx context.Context, host *sdk.Host) error {
	node, err := host.OwnNode(ctx)
	if err != nil {
		return err
	}
	given, err := b.newPodRange(ctx, host, node)
	if given == "" {
		return err
	}
	if err := host.State.Put(ctx, podRangeKey, []byte(strings.TrimSpace(given+" "+b.endpoint))); err != nil {
		return err
	}
	return b.apply(ctx, host)
}

func nodeReadiness(node sdk.Object, facts sdk.NodeFacts) sdk.Status {
	if node.String("status", "nodeInfo", "bootID") != facts.BootID {
		return sdk.Waiting("the kubelet to report on Node %s in this boot", facts.Name)
	}
	if ready := node.Condition("Ready"); ready.String("status") != "True" {
		return sdk.Waiting("Node %s to be Ready (%s)", facts.Name, cmp.Or(ready.String("message"), "no reason given"))
	}
	return sdk.Ready()
}
