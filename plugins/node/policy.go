package node

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

const (
	policyName = "node-policy"
	gateName   = "node-policy-gate"
	// gatedKey is in the state from before the gate is first installed until all rules are gone.
	gatedKey = "policy-gate"

	policyLabel, causeAnnotation = "keelson.dev/network-policy", "keelson.dev/network-policy-cause"
	enforced, unsupported        = "enforced", "unsupported"

	// accessPeriod paces a worker that may not read policies until a control plane grants it.
	accessPeriod = 5 * time.Second
)

// policies has NetworkPolicy enforced on this node, while the cluster has any.
type policies struct {
	config  config
	cluster sdk.ClusterConfig
	// mu is held in every call, since two components share the gate.
	mu   sync.Mutex
	gate gate
}

func policyComponents(board sdk.Board, config config) []sdk.Component {
	p := &policies{config: config, cluster: board.Cluster, gate: gate{podSubnet: board.Cluster.PodSubnet}}
	// These two are there on any board, to clear up after a change of its config.
	components := []sdk.Component{{
		Name:   gateName,
		Roles:  addon.WorkloadRoles(),
		Needs:  []string{kernelName},
		Before: []string{sdk.Kubelet},
		Apply:  p.restoreGate,
	}, {
		Name:  policyName,
		Roles: addon.WorkloadRoles(),
		Needs: []string{gateName, registrationName},
		Reads: []sdk.Rule{
			{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"networkpolicies"}},
			{APIGroups: []string{"apps"}, Resources: []string{"daemonsets"}},
		},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			return engine.Planner(p.plan).Apply(ctx, host)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			return engine.Planner(p.plan).Check(ctx, host)
		},
	}}
	if config.NetworkPolicy && config.Network != "none" {
		components = append(components, p.enforcerComponent())
	}
	return components
}

// standsAside is ready, and may warn, if enforcement is someone else's job.
func (p *policies) standsAside(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	chosen, err := sdk.Contributed[struct {
		cni.Choice
		cni.Enforcer
	}](ctx, host, sdk.PodNetwork)
	foreign := chosen.Provider != "" && chosen.Provider != "bridge" && chosen.Provider != "flannel"
	switch {
	case !p.config.NetworkPolicy || chosen.Name != "" || foreign:
		return sdk.Ready(), err
	case p.config.Network == "none" && chosen.Provider != "":
		return sdk.Ready().WithWarning(`NETWORK POLICIES ARE NOT ENFORCED on %s while plugins.node.network is "none": remove that key`,
			chosen.Provider), err
	}
	return sdk.Status{Ready: p.config.Network == "none"}, err
}

func isGated(ctx context.Context, host *sdk.Host) (bool, error) {
	_, err := host.State.Get(ctx, gatedKey)
	return err == nil, sdk.IgnoreNotFound(err)
}

// restoreGate goes by the last boot, since pods start as soon as the API could be asked.
func (p *policies) restoreGate(ctx context.Context, host *sdk.Host) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if gated, err := isGated(ctx, host); !gated {
		return err
	}
	if aside, err := p.standsAside(ctx, host); aside.Ready || err != nil {
		return err
	}
	if there, err := hasTable(ctx, host, gateTable); there || err != nil {
		return err
	}
	if obstacle, err := p.gate.obstacle(ctx, host); obstacle != "" || err != nil {
		return err
	}
	return p.gate.install(ctx, host)
}

// policyGoal is what the node should be.
type policyGoal struct {
	// label is enforced, unsupported or empty, and cause goes with the second.
	label, cause string
	// status is for when it is that.
	status sdk.Status
}

func (p *policies) goal(ctx context.Context, host *sdk.Host, gated bool) (policyGoal, error) {
	if aside, err := p.standsAside(ctx, host); aside.Ready || err != nil {
		return policyGoal{status: aside}, err
	}
	obstacle, err := p.gate.obstacle(ctx, host)
	if err != nil {
		return policyGoal{}, err
	}
	idle := policyGoal{status: sdk.Ready()}
	if obstacle != "" {
		idle.label, idle.cause = unsupported, obstacle
	}
	all, err := host.Kube.List(ctx, sdk.Query{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"})
	switch {
	case err != nil && gated:
		return policyGoal{}, err
	case err != nil:
		// Control planes of an older release grant no access, and that must not fail this node's trial.
		idle.status = sdk.Ready().WithWarning("cannot tell whether there is a NetworkPolicy to enforce: %v", err).WithRecheck(accessPeriod)
		return idle, nil
	case len(all) == 0 && obstacle != "":
		idle.status = sdk.Ready().WithWarning("this node could not enforce a NetworkPolicy, so new ones are refused: %s", obstacle)
		return idle, nil
	case len(all) == 0:
		return idle, nil
	case obstacle == "":
		if obstacle, err = awaitedEnforcer(ctx, host, gated); obstacle == "" {
			return policyGoal{label: enforced}, err
		}
	}
	idle.status = sdk.Ready().WithWarning("NETWORK POLICIES ARE NOT ENFORCED on this node (%d in all, such as %s/%s): %s",
		len(all), all[0].Ref().Namespace, all[0].Ref().Name, obstacle)
	return idle, nil
}

// awaitedEnforcer says why a gate would stay shut. One that is installed stays, unless the host
// has no enforcer to put back: a missing DaemonSet is otherwise about to be repaired.
func awaitedEnforcer(ctx context.Context, host *sdk.Host, gated bool) (string, error) {
	if _, err := host.Kube.Get(ctx, enforcerRuns().Object); !errors.Is(err, sdk.ErrNotFound) {
		return "", err
	}
	if _, err := host.Facts.Output(ctx, enforcerName, sdk.OutputUninstalled); gated && err != nil {
		return "", sdk.IgnoreNotFound(err)
	}
	return "the cluster has yet to install " + enforcerName, nil
}

func (p *policies) plan(ctx context.Context, host *sdk.Host) (engine.Step, error) {
	node, facts, err := ownNode(ctx, host)
	if errors.Is(err, sdk.ErrNotFound) {
		return engine.Step{Status: sdk.Waiting("the kubelet to register Node %s", facts.Name)}, nil
	} else if err != nil {
		return engine.Step{}, err
	}
	gated, err := isGated(ctx, host)
	if err != nil {
		return engine.Step{}, err
	}
	goal, err := p.goal(ctx, host, gated)
	if err != nil {
		return engine.Step{}, err
	}
	wanted, installed := goal.label == enforced, false
	if gated {
		if installed, err = hasTable(ctx, host, gateTable); err != nil {
			return engine.Step{}, err
		}
	}
	switch {
	case wanted && !gated:
		return engine.Mend(func() error { return host.State.Put(ctx, gatedKey, []byte(enforced)) }, "there is a NetworkPolicy to enforce"), nil
	case wanted && !installed:
		return engine.Mend(func() error { return p.gate.install(ctx, host) }, "nftables has no table %s", gateTable), nil
	case !wanted && installed:
		return engine.Mend(func() error { return deleteTable(ctx, host, gateTable) }, "there is no NetworkPolicy for this node to enforce"), nil
	case node.String("metadata", "labels", policyLabel) != goal.label || node.String("metadata", "annotations", causeAnnotation) != goal.cause:
		return engine.Mend(func() error { return goal.putOn(ctx, host, node.Ref()) }, "the label %s of %s is out of date", policyLabel, node.Ref()), nil
	case wanted:
		return awaitListener(ctx, host)
	case gated:
		return clearUp(ctx, host)
	}
	return engine.Step{Status: goal.status}, nil
}

func (g policyGoal) putOn(ctx context.Context, host *sdk.Host, node sdk.Ref) error {
	entry := func(key, value string) sdk.Object {
		if value == "" {
			return sdk.Object{key: nil}
		}
		return sdk.Object{key: value}
	}
	body, err := json.Marshal(sdk.Object{"metadata": sdk.Object{
		"labels": entry(policyLabel, g.label), "annotations": entry(causeAnnotation, g.cause),
	}})
	if err == nil {
		_, err = host.Kube.Patch(ctx, node, sdk.Patch{Type: sdk.MergePatch, Body: body})
	}
	return err
}

// clearUp deletes the table that the enforcer leaves behind, which would drop the traffic of the addresses in it.
func clearUp(ctx context.Context, host *sdk.Host) (engine.Step, error) {
	if enforcerListens(host) {
		return engine.Step{Status: sdk.Ready().WithRecheck(time.Second)}, nil
	}
	left, err := hasTable(ctx, host, enforcerTable)
	if left {
		return engine.Mend(func() error { return deleteTable(ctx, host, enforcerTable) }, "the enforcer has left its rules behind"), nil
	}
	return engine.Mend(func() error { return host.State.Delete(ctx, gatedKey) }, "the enforcer has ended"), err
}
