// Package tiebreaker keeps a witness, which is there for its vote in etcd, free
// of workloads. Other plugins learn of the witness from the cluster's facts.
package tiebreaker

import (
	"context"
	"fmt"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	name     = "tie-breaker"
	taintKey = "keelson.dev/witness"
	// cordonAnnotation marks a cordon as this plugin's, to lift if the role changes.
	cordonAnnotation = "keelson.dev/witness-cordon"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:      name,
		Summary:   "Keeps a witness tainted, cordoned and drained",
		Stateless: true,
		Components: func(setup *sdk.Setup, _ struct{}) ([]sdk.Component, error) {
			c := cordon{witness: setup.Board.Node.Role == sdk.Witness}
			node := sdk.Component{Name: name, Needs: []string{sdk.KubernetesAPI}, Apply: c.apply, Check: c.check}
			if c.witness {
				taints := []sdk.Taint{{Key: taintKey, Effect: "NoSchedule"}}
				node.Contributions = []sdk.Contribution{sdk.Contribute(sdk.NodeMetadata, sdk.Object{"taints": taints})}
			}
			return []sdk.Component{node, {
				// A PodDisruptionBudget may keep a pod here for long, and the node need not wait for that.
				Name: name + "-drain", Needs: []string{name}, Roles: []sdk.Role{sdk.Witness}, BestEffort: true,
				Apply: drain, Check: checkDrained,
			}}, nil
		},
	}
}

type cordon struct{ witness bool }

// hasData says whether storage is still moving off the node. A storage
// system starts no pod on a cordoned node, and the taint keeps workloads away.
func hasData(node sdk.Object) bool {
	return node.Get("metadata", "annotations", sdk.HoldsData) != nil
}

func (c cordon) wanted(node sdk.Object) bool { return c.witness && !hasData(node) }

func (c cordon) inEffect(node sdk.Object) bool {
	ours := node.Get("metadata", "annotations", cordonAnnotation) != nil
	return ours == c.wanted(node) && (!ours || addonkit.Cordoned(node))
}

func (c cordon) apply(ctx context.Context, host *sdk.Host) error {
	node, err := host.OwnNode(ctx)
	if node == nil || c.inEffect(node) {
		return sdk.IgnoreNotFound(err)
	}
	changes := sdk.Object{"spec": sdk.Object{"unschedulable": c.wanted(node)}}
	changes.Set(addonkit.Flag(c.wanted(node)), "metadata", "annotations", cordonAnnotation)
	return host.MergePatch(ctx, node.Ref(), changes)
}

func (c cordon) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	node, err := host.OwnNode(ctx)
	switch {
	case node == nil:
		return sdk.Waiting("the kubelet to register this node"), sdk.IgnoreNotFound(err)
	case !c.inEffect(node) && c.wanted(node):
		return sdk.Drifted("the witness is not cordoned"), nil
	case !c.inEffect(node):
		return sdk.Drifted("this node is still cordoned as a witness"), nil
	}
	members, err := host.Facts.Cluster(ctx)
	status := sdk.Ready()
	status.Warnings = quorumWarnings(members)
	if c.witness && hasData(node) {
		status = status.WithWarning("the witness still has volume data, " +
			"and will be cordoned once that has moved to other nodes")
	}
	return status, err
}

func quorumWarnings(members sdk.Members) []string {
	voters, witnesses, down := 0, 0, []string{}
	for _, m := range members {
		if m.Role == sdk.Worker {
			continue
		}
		if voters++; !m.Ready {
			down = append(down, m.Name)
		}
		if m.Role == sdk.Witness {
			witnesses++
		}
	}
	switch {
	case voters == 2:
		return []string{"etcd has only two members, so the API stops if either fails: add a witness or a control-plane node"}
	case voters%2 == 0 && witnesses > 0:
		return []string{
			fmt.Sprintf("etcd has %d members, so the witness breaks no tie: remove it, or add a control-plane node", voters),
		}
	case len(down) > 0 && voters-len(down) == voters/2+1:
		return []string{
			fmt.Sprintf("with %s not Ready, the API stops if another etcd member fails", kubeobject.Enumerate(down)),
		}
	}
	return nil
}
