package scope

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/cluster/nodelabels"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// requestsAnnotation is on the Node, which a worker can write for itself and no other.
	requestsAnnotation  = "keelson.dev/wishes"
	overruledAnnotation = "keelson.dev/overruled"
)

// requests is what a node asks of the cluster.
type requests struct {
	// Components are the cluster-scoped ones that the node runs.
	Components map[string]request `json:"components"`
	// Abstains names those that the node has no use for, as without their hardware.
	Abstains []string `json:"abstains,omitempty"`
	// Blocker keeps every component as it is.
	Blocker blocker `json:"hold,omitempty"`
	// Labels are a worker's labels and taints.
	Labels nodelabels.Request `json:"marks,omitzero"`
}

// request is one component as a node defines it.
type request struct {
	kube.Stamp
	// Lacking means that the node does not have all of the stamp's images yet.
	Lacking bool `json:"lacking,omitempty"`
	// Pulls means that the node may fetch any image.
	Pulls bool `json:"pulls,omitempty"`
}

// blocker is a node's reason for the add-ons to stay as they are. In a message it follows the node's name.
type blocker string

const (
	// onTrial means that the node may yet fall back to its older release.
	onTrial blocker = "is on trial"
	// upgradingKubernetes means that its API server may be too old for the new add-ons.
	upgradingKubernetes blocker = "has not finished upgrading Kubernetes"
)

func (c *Coordinator) ownRequests(ctx context.Context) (requests, error) {
	own := requests{Components: map[string]request{}}
	v, err := c.Running.Current(ctx)
	if err != nil {
		return own, err
	}
	for _, node := range v.Graph.Nodes {
		switch override := v.Overrides[node.Name]; {
		case !Shared(v, node), override == running.Removing, override == running.Removed:
		case node.NotApplicable != "":
			own.Abstains = append(own.Abstains, node.Name)
		case node.Live():
			if own.Components[node.Name], err = (component{c, v, node}).request(ctx); err != nil {
				return own, err
			}
		}
	}
	if own.Blocker, err = c.ownBlocker(ctx, v); err != nil || !Duties(v).AsksForLabels {
		return own, err
	}
	own.Labels, err = nodelabels.Wanted(v.Graph.Contributions(sdk.NodeMetadata), v.Config.Board.Node)
	if c.kubernetesVersion(ctx, v).skewed {
		own.Labels.Taints = append(own.Labels.Taints, sdk.Taint{Key: wellknown.SkewTaint, Effect: "NoSchedule"})
	}
	return own, err
}

func (c component) request(ctx context.Context) (request, error) {
	stamp, err := c.stamp(ctx)
	present, _ := c.view.Images.Check(ctx, c.node.Images) // unknown counts as lacking, until a change calls this again
	return request{Stamp: stamp, Lacking: !present.Ready, Pulls: c.view.Config.Board.Images.Pull}, err
}

// ownBlocker looks at the trial first, as its end starts the upgrade of Kubernetes.
func (c *Coordinator) ownBlocker(ctx context.Context, v *running.View) (blocker, error) {
	if trying, err := sdk.OnTrial(ctx, c.Facts); trying || err != nil {
		return onTrial, err
	}
	behind := c.kubernetesVersion(ctx, v).behind
	if unready, _ := c.Running.Unready(ctx, v, wellknown.KubernetesVersion); (unready != nil || behind) &&
		Duties(v).InQuorum {
		return upgradingKubernetes, nil
	}
	return "", nil
}

// publish keeps this node's requests on its Node. It writes nothing on a node that has always been alone.
func (c *Coordinator) publish(ctx context.Context) error {
	m := c.current(ctx)
	if m.self.Name == "" {
		return nil
	}
	node, err := c.api.Get(ctx, sdk.NodeRef(m.self.Name))
	if err != nil {
		return sdk.IgnoreNotFound(err)
	}
	annotations, changes := node.Object("metadata", "annotations"), sdk.Object{}
	if len(m.peers) == 0 && annotations.Get(requestsAnnotation) == nil {
		return nil
	}
	own, err := c.ownRequests(ctx)
	if err != nil {
		return err
	}
	text, err := json.Marshal(own)
	if string(text) != annotations.String(requestsAnnotation) {
		changes[requestsAnnotation] = string(text)
	}
	if annotations.Get(overruledAnnotation) != nil && peerOf(node).ready {
		changes[overruledAnnotation] = nil
	}
	if err != nil || len(changes) == 0 {
		return err
	}
	return c.annotate(ctx, m.self.Name, changes)
}

func (c *Coordinator) annotate(ctx context.Context, node string, annotations sdk.Object) error {
	change := sdk.Object{"metadata": sdk.Object{"annotations": annotations}}
	return (&sdk.Host{Kube: c.api}).MergePatch(ctx, sdk.NodeRef(node), change)
}

// overrule has changes go ahead without an absent node, until it is back.
func (c *Coordinator) overrule(ctx context.Context, name string) error {
	m, err := c.refresh(ctx)
	if err != nil {
		return err
	}
	if !m.decides() {
		return fmt.Errorf("this node is a %s: overrule from a control-plane node", m.self.Role)
	}
	var others []string
	for _, p := range m.peers {
		switch {
		case p.name != name:
			others = append(others, p.name)
		case p.ready:
			return fmt.Errorf("node %s is Ready, and only an absent node can be overruled: change its config instead", name)
		default:
			return c.annotate(ctx, name, sdk.Object{overruledAnnotation: "true"})
		}
	}
	return fmt.Errorf("%q is none of the cluster's other nodes [%s]", name, strings.Join(others, ", "))
}

// Withdraw prepares a component's removal, once this node no longer requests it. It
// is ready when no other control-plane node requests it either.
func (c *Coordinator) Withdraw(ctx context.Context, component string) (sdk.Status, error) {
	if _, err := c.refresh(ctx); err != nil {
		return sdk.Status{}, err
	}
	if err := c.publish(ctx); err != nil {
		return sdk.Status{}, err
	}
	for _, p := range c.current(ctx).peers {
		if _, runs := p.request(component); p.votes() && (runs || p.requests == nil) {
			return sdk.Waiting(`"keelson remove %s" on %s too`, component, p.named()), nil
		}
	}
	return sdk.Ready(), nil
}
