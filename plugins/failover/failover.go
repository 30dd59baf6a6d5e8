// Package failover starts a dead node's pods elsewhere, once the node has surely stopped.
//
// The daemon in package fence holds the watchdog and finds out who has stopped, by the rules of package protocol. The
// plugin connects it with the API: it publishes the node's key and promise, tells the daemon of the other nodes, and
// acts on its verdicts.
package failover

import (
	"regexp"
	"time"

	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/sdk"
)

const (
	name    = "failover"
	service = "keelson-fence"
	// noWatchdog is the setting of a node that only votes.
	noWatchdog = "none"
)

type config struct {
	Watchdog string `toml:"watchdog" doc:"The device that resets this node when it is cut off, such as /dev/watchdog1. Empty takes the first that is free, or else the kernel's softdog. With none, the node is never reset and never taken over."`
}

func (c config) Validate() error {
	var problems sdk.Problems
	if ok, _ := regexp.MatchString(`^(|none|/dev/watchdog[0-9]+)$`, c.Watchdog); !ok {
		problems.Add("watchdog", "must be a device such as /dev/watchdog1, or %q, and not %q", noWatchdog, c.Watchdog)
	}
	return problems.Err()
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Summary: "Resets a node that is cut off, and starts a dead node's pods elsewhere", Stateless: true,
		Components: describe,
	}
}

func describe(setup *sdk.Setup, c config) ([]sdk.Component, error) {
	if cluster := setup.Board.Cluster; cluster.Engine == "" || cluster.Endpoint == "" {
		return nil, nil // a node with no endpoint is alone
	}
	m := member{config: c, role: setup.Board.Node.Role}
	return []sdk.Component{{
		// A node that comes back should be heard before it can start a pod.
		Name: name + "-daemon", BestEffort: true, Before: []string{sdk.Kubelet}, Stall: 10 * time.Second,
		Contributions: []sdk.Contribution{
			sdk.Ports{name: {Protocol: sdk.UDP, Number: fence.Port, From: sdk.FromSite}}.Contribution(),
			sdk.StopWhenOff{Services: []string{service}}.Contribution(),
		},
		Apply: applyService, Check: checkService, Remove: removeService,
	}, {
		Name: name, BestEffort: true, Needs: []string{sdk.KubernetesAPI},
		Apply: m.apply, Check: m.check, Remove: withdraw,
	}, {
		Name: name + "-takeover", BestEffort: true, Needs: []string{sdk.KubernetesAPI},
		Roles: []sdk.Role{sdk.ControlPlane, sdk.Witness},
		Apply: applyTakeovers, Check: checkTakeovers,
	}}, nil
}
