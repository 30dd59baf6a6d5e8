package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	policyName     = "node-policy"
	queueRulesName = "node-policy-gate"
	// enforcingKey is in the state from before the queue rules are first installed until all rules are gone.
	enforcingKey = "policy-gate"

	policyLabel, causeAnnotation = "keelson.dev/network-policy", "keelson.dev/network-policy-cause"
	enforced, unsupported        = "enforced", "unsupported"

	// accessPeriod is how often a worker tries to read policies until a control plane grants it access.
	accessPeriod = 5 * time.Second
)

// policies has NetworkPolicy enforced on this node, while the cluster has any.
type policies struct {
	config  config
	cluster sdk.ClusterConfig
	// mu is held in every call, since two components share the queue rules.
	mu    sync.Mutex
	rules queueRules
}

func policyComponents(board sdk.Board, config config) []sdk.Component {
	p := &policies{config: config, cluster: board.Cluster, rules: queueRules{podSubnets: board.Cluster.PodSubnets()}}
	// These two are there on any board, to clear up after a change of its config.
	components := []sdk.Component{{
		Name:   queueRulesName,
		Roles:  addon.WorkloadRoles(),
		Needs:  []string{kernelName},
		Before: []string{sdk.Kubelet},
		Apply:  p.restoreRules,
	}, {
		Name:  policyName,
		Roles: addon.WorkloadRoles(),
		Needs: []string{queueRulesName, registrationName},
		Reads: []sdk.Rule{
			{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"networkpolicies"}},
			{APIGroups: []string{"apps"}, Resources: []string{"daemonsets"}},
		},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			return plan.Planner(p.plan).Apply(ctx, host)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			return plan.Planner(p.plan).Check(ctx, host)
		},
	}}
	if config.NetworkPolicy && config.Network != "none" {
		components = append(components, p.enforcerComponent())
	}
	return components
}

// notOurJob is ready, and may warn, if enforcement is turned off or another plugin does it.
func (p *policies) notOurJob(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	chosen, err := sdk.Contributed[struct {
		cni.Choice
		cni.Enforcer
	}](ctx, host, sdk.PodNetwork)
	foreign := chosen.Provider != "" && chosen.Provider != "bridge" && chosen.Provider != "flannel"
	switch {
	case !p.config.NetworkPolicy || chosen.Name != "" || foreign:
		return sdk.Ready(), err
	case p.config.Network == "none" && chosen.Provider != "":
		return sdk.Ready().
			WithWarning(`NETWORK POLICIES ARE NOT ENFORCED on %s while plugins.node.network is "none": remove that key`,
				chosen.Provider), err
	}
	return sdk.Status{Ready: p.config.Network == "none"}, err
}

func isEnforcing(ctx context.Context, host *sdk.Host) (bool, error) {
	_, err := host.State.Get(ctx, enforcingKey)
	return err == nil, sdk.IgnoreNotFound(err)
}

// restoreRules installs the rules if the last boot had them. It cannot wait to ask
// the API, since pods start as soon as that answers.
func (p *policies) restoreRules(ctx context.Context, host *sdk.Host) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if enforcing, err := isEnforcing(ctx, host); !enforcing {
		return err
	}
	if elsewhere, err := p.notOurJob(ctx, host); elsewhere.Ready || err != nil {
		return err
	}
	if there, err := hasTable(ctx, host, queueTable); there || err != nil {
		return err
	}
	if obstacle, err := p.rules.obstacle(ctx, host); obstacle != "" || err != nil {
		return err
	}
	return p.rules.install(ctx, host)
}

// policyGoal is the state that the node should be in.
type policyGoal struct {
	// label is enforced, unsupported or empty, and cause goes with the second.
	label, cause string
	// status is reported once the node is in that state.
	status sdk.Status
}

func (p *policies) goal(ctx context.Context, host *sdk.Host, enforcing bool) (policyGoal, error) {
	if elsewhere, err := p.notOurJob(ctx, host); elsewhere.Ready || err != nil {
		return policyGoal{status: elsewhere}, err
	}
	obstacle, err := p.rules.obstacle(ctx, host)
	if err != nil {
		return policyGoal{}, err
	}
	idle := policyGoal{status: sdk.Ready()}
	if obstacle != "" {
		idle.label, idle.cause = unsupported, obstacle
	}
	all, err := host.Kube.List(ctx, sdk.Query{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"})
	switch {
	case err != nil && enforcing:
		return policyGoal{}, err
	case err != nil:
		// Control planes of an older release grant no access, and that must not fail this node's trial.
		idle.status = sdk.Ready().WithWarning("it is unknown whether there is a NetworkPolicy to enforce: %v", err).
			WithRecheck(accessPeriod)
		return idle, nil
	case len(all) == 0 && obstacle != "":
		idle.status = sdk.Ready().
			WithWarning("this node could not enforce a NetworkPolicy, so new ones are refused: %s", obstacle)
		return idle, nil
	case len(all) == 0:
		return idle, nil
	case obstacle == "":
		if obstacle, err = awaitedEnforcer(ctx, host, enforcing); obstacle == "" {
			return policyGoal{label: enforced}, err
		}
	}
	idle.status = sdk.Ready().WithWarning("NETWORK POLICIES ARE NOT ENFORCED on this node (%d in all, such as %s/%s): %s",
		len(all), all[0].Ref().Namespace, all[0].Ref().Name, obstacle)
	return idle, nil
}

// awaitedEnforcer says why the queue rules would drop all new connections. Once installed they stay,
// unless the host has no enforcer to put back: a missing DaemonSet is otherwise about to be repaired.
func awaitedEnforcer(ctx context.Context, host *sdk.Host, enforcing bool) (string, error) {
	if _, err := host.Kube.Get(ctx, enforcerRuns().Object); !errors.Is(err, sdk.ErrNotFound) {
		return "", err
	}
	if _, err := host.Facts.Output(ctx, enforcerName, wellknown.OutputUninstalled); enforcing && err != nil {
		return "", sdk.IgnoreNotFound(err)
	}
	return "the cluster has yet to install " + enforcerName, nil
}

func (p *policies) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	node, err := host.OwnNode(ctx)
	if errors.Is(err, sdk.ErrNotFound) {
		return plan.Step{Status: sdk.Waiting("the kubelet to register this node")}, nil
	} else if err != nil {
		return plan.Step{}, err
	}
	enforcing, err := isEnforcing(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	goal, err := p.goal(ctx, host, enforcing)
	if err != nil {
		return plan.Step{}, err
	}
	wanted, installed := goal.label == enforced, false
	if enforcing {
		if installed, err = hasTable(ctx, host, queueTable); err != nil {
			return plan.Step{}, err
		}
	}
	switch {
	case wanted && !enforcing:
		return plan.Fix(func() error { return host.State.Put(ctx, enforcingKey, []byte(enforced)) },
			"there is a NetworkPolicy to enforce"), nil
	case wanted && !installed:
		return plan.Fix(func() error { return p.rules.install(ctx, host) }, "nftables has no table %s", queueTable), nil
	case !wanted && installed:
		return plan.Fix(func() error { return deleteTable(ctx, host, queueTable) },
			"there is no NetworkPolicy for this node to enforce"), nil
	case !goal.isOn(node):
		return plan.Fix(func() error { return goal.putOn(ctx, host, node.Ref()) },
			"the label %s of %s is out of date", policyLabel, node.Ref()), nil
	case wanted:
		return awaitListener(ctx, host)
	case enforcing:
		return removeEnforcerRules(ctx, host)
	}
	return plan.Step{Status: goal.status}, nil
}

func (g policyGoal) isOn(node sdk.Object) bool {
	return node.String("metadata", "labels", policyLabel) == g.label &&
		node.String("metadata", "annotations", causeAnnotation) == g.cause
}

func (g policyGoal) putOn(ctx context.Context, host *sdk.Host, node sdk.Ref) error {
	entry := func(key, value string) sdk.Object {
		if value == "" {
			return sdk.Object{key: nil}
		}
		return sdk.Object{key: value}
	}
	return host.MergePatch(ctx, node, sdk.Object{"metadata": sdk.Object{
		"labels": entry(policyLabel, g.label), "annotations": entry(causeAnnotation, g.cause),
	}})
}

// removeEnforcerRules deletes the table that the enforcer leaves behind, which would drop
// the traffic of the addresses in it.
func removeEnforcerRules(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if enforcerListens(host) {
		return plan.Step{Status: sdk.Ready().WithRecheck(time.Second)}, nil
	}
	left, err := hasTable(ctx, host, enforcerTable)
	if left {
		return plan.Fix(func() error { return deleteTable(ctx, host, enforcerTable) },
			"the enforcer has left its rules behind"), nil
	}
	return plan.Fix(func() error { return host.State.Delete(ctx, enforcingKey) }, "the enforcer has ended"), err
}
