package membership

import (
	"context"
	"net/netip"
	"strings"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// Ports are those that the node's role and drop-in call for, beside the kubelet's.
func (l *Lifecycle) Ports() sdk.Ports {
	if l.Board.Node.Role == sdk.Worker {
		return sdk.Ports{}
	}
	ports := engine.ServerPorts(controlplane.APIPort)
	if l.Site.Founder {
		// A founder knows nobody yet.
		ports["founding"] = sdk.Port{Protocol: sdk.TCP, Number: pollPort, From: sdk.FromAnywhere}
		ports["founding-search"] = sdk.Port{Protocol: sdk.UDP, Number: pollPort, From: sdk.FromAnywhere}
	}
	return ports
}

// PeersComponents get etcd's members through each other's firewalls while there is no API to list them.
func (l *Lifecycle) PeersComponents() []sdk.Component {
	if l.Board.Cluster.Endpoint == "" || l.Board.Node.Role == sdk.Worker {
		return nil
	}
	return []sdk.Component{plan.Planner(l.planPeers).BestEffort(knock.Component, sdk.Identity)}
}

func (l *Lifecycle) planPeers(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return plan.Step{}, err
	}
	// This has the host look again when the node has been given the cluster's keys.
	if _, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig); sdk.IgnoreNotFound(err) != nil {
		return plan.Step{}, err
	}
	s, _ := l.Engine.State(ctx, host) // cluster-membership reports a damaged one
	if len(s.Keys) == 0 {
		s.Keys = l.Site.Authorities
	}
	key := knock.KeyOf(s.Keys)
	var addresses []string
	for _, peer := range s.Peers {
		addresses = append(addresses, peer.String())
	}
	status := sdk.Ready().WithOutput(knock.OutputPeers, strings.Join(addresses, " "))
	code, hasKeys := key.CodeFor(node.Address)
	if !hasKeys {
		return plan.Report(status), nil
	}
	if written, err := knock.OwnCode(ctx, host); err != nil {
		return plan.Step{}, err
	} else if written == nil || *written != code {
		write := func() error { return host.WriteFile(knock.CodeFile, code[:], 0o600) }
		return plan.Fix(write, "%s is out of date", knock.CodeFile), nil
	}
	// etcd does not knock for itself, and a peer that was off while this node moved has only its old address.
	for _, peer := range s.Peers {
		key.Knock(ctx, peer)
	}
	status = status.WithOutput(knock.OutputRevision, sdk.Fingerprint(code[:])[:16])
	return plan.Report(status.WithRecheck(plan.WhileReady)), nil
}

// etcdRuns says whether an etcd listens at an address, with or without quorum.
func (r *Remote) etcdRuns(ctx context.Context, address netip.Addr) bool {
	return etcd.Client{Address: address, Knock: knock.KeyOf(r.keys)}.Listening(ctx)
}
