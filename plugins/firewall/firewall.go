// Package firewall closes the node to other machines, except for the ports that components, workloads and the board
// declare. It keeps one nftables table of its own, and touches no other.
//
// The component firewall needs nothing, and never waits for the API. It is applied again whenever the outputs of
// firewall-cluster or of the engine change. Those changes are not drift, which the host would answer with a backoff
// when many Services come at once.
package firewall

import (
	"time"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/sdk"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       sdk.Firewall,
		Summary:    "Closes every port that no component, workload or board has declared",
		Stateless:  true,
		Components: describe,
	}
}

// firewall is what the components share.
type firewall struct {
	config  config
	cluster sdk.ClusterConfig
}

// describe makes both components best-effort, since a node is of more use without a firewall than not at all.
func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	f := firewall{config: config, cluster: setup.Board.Cluster}
	components := []sdk.Component{{
		Name:          sdk.Firewall,
		BestEffort:    true,
		Before:        []string{sdk.Kubelet},
		Stall:         30 * time.Second,
		Contributions: []sdk.Contribution{firewalltable.Claim()},
		Requires: sdk.Requirements{
			Programs:      []string{"nft"},
			KernelOptions: []string{"CONFIG_NF_TABLES_INET", "CONFIG_NFT_CT", "CONFIG_NFT_FIB_INET"},
		},
		Apply:  f.apply,
		Check:  f.check,
		Remove: addonkit.Cleanup(firewalltable.Remove),
		Commands: []sdk.Command{
			{Name: sdk.Firewall, Summary: "List the ports that are open, and for whom", Run: f.list},
		},
	}}
	if f.cluster.Engine != "" {
		components = append(components,
			sdk.Component{Name: clusterName, BestEffort: true, Needs: []string{sdk.KubernetesAPI}, Check: checkCluster})
	}
	return components, nil
}
