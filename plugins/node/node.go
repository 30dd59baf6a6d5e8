// Package node prepares the machine to be a Kubernetes node, whichever engine
// runs on it: its clock, name and address, the kernel, containerd and the pod network.
package node

import (
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/liveness"
)

// New returns the plugin.
func New() sdk.Plugin { return definition(network{&netlink.Handle{}}, kernelClock{}) }

func definition(net network, source timeSource) sdk.Definition[config] {
	published := new(atomic.Pointer[string]) // outlasts a new description
	return sdk.Definition[config]{
		Name:     "node",
		Summary:  "Names the node and prepares the kernel, containerd and the pod network",
		Defaults: defaults(),
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			board := setup.Board
			addresses := &addresses{net: net, board: board, config: config, name: addressName, lastFile: lastAddressFile}
			secondary := addresses.secondary()
			bridge := bridge{config: config, podSubnets: board.Cluster.PodSubnets(), endpoint: board.Cluster.Endpoint}
			clock := clock{source: source, wait: config.WaitForTime}
			disk := &disk{reserve: int64(config.DiskReserve), rebootAfter: config.RebootWhenReadOnly}
			stale := staleAddresses{podSubnets: board.Cluster.PodSubnets()}
			runtime := containerd{
				config: config, snapshotter: board.Images.Snapshotter, stale: stale,
				monitor: &liveness.Monitor{Service: containerdService},
			}
			components := []sdk.Component{
				clock.component(),
				clock.saveComponent(),
				pathsComponent(config),
				disk.component(),
				spaceComponent(),
				firewalltable.CleanupComponent(),
				dataComponent(setup, config),
				kernelComponent(board, config),
				addresses.component(),
				identity{
					addresses: addresses, secondary: secondary, published: published,
					template: board.Node.Name, serialFile: config.SerialFile,
				}.component(),
			}
			if board.Cluster.Engine == "" {
				return append(components, runtime.component(setup)), nil
			}
			components = append(components,
				serviceRoute{net: net, subnet: board.Cluster.ServiceSubnet}.component("service-route"),
				runtime.component(setup),
				stale.component(),
				checkpointsComponent(),
				bridge.component(),
				registrationComponent(),
				pressureComponent(),
				bridge.podRangeComponent(),
				podNetworkComponent(),
				metadata{board: board.Node}.component(),
			)
			if secondary != nil {
				route := serviceRoute{net: net, subnet: board.Cluster.SecondaryServiceSubnet}
				components = append(components, secondary.component(), route.component("secondary-service-route"))
			}
			if board.Cluster.Endpoint != "" {
				components = append(components, peerRoutes{net: net, bridge: bridge}.component())
			}
			return append(components, policyComponents(board, config)...), nil
		},
	}
}

// longStall is the stall limit of a wait for people and other machines, which no retry shortens.
const longStall = 10 * time.Minute

// The components that others in this package name.
const (
	clockName        = "node-clock"
	pathsName        = "node-paths"
	diskName         = "node-disk"
	kernelName       = "node-kernel"
	addressName      = "node-address"
	registrationName = "node-registration"
	metadataName     = "node-metadata"
)
