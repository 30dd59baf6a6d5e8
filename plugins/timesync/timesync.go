// Package timesync keeps the clock right with chrony. With no upstream, it has the site's nodes agree on one time.
package timesync

import (
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const (
	name    = "time"
	service = "keelson-chronyd"
	ntpPort = 123
)

// New returns the plugin.
func New() sdk.Plugin { return definition(ntpClient{port: ntpPort}, nodeclock.Uptime) }

func definition(clocks clockReader, uptime func() time.Duration) sdk.Definition[config] {
	return sdk.Definition[config]{
		Name:      name,
		Summary:   "Keeps the clock right with chrony, and has a site with no time server agree on one time",
		Stateless: true,
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			components := []sdk.Component{keeper{config: config, clocks: clocks, uptime: uptime}.component()}
			if cluster := setup.Board.Cluster; cluster.Engine != "" && cluster.Endpoint != "" {
				components = append(components, nodesComponent())
			}
			return components, nil
		},
	}
}

// component needs nothing, not even the node's clock: with wait_for_time, that waits for chronyd.
func (k keeper) component() sdk.Component {
	return sdk.Component{
		Name:       name,
		BestEffort: true,
		Services:   []string{service},
		Contributions: []sdk.Contribution{
			sdk.Ports{"ntp": {Protocol: sdk.UDP, Number: ntpPort, From: sdk.FromSite}}.Contribution(),
			sdk.StopWhenOff{Services: []string{service}}.Contribution(),
		},
		Requires: sdk.Requirements{
			Programs: []string{"/usr/sbin/chronyd", "chronyc"},
			Disabled: []string{"chrony", "chronyd", "ntpd", "ntpsec", "systemd-timesyncd"},
		},
		Apply: plan.Planner(k.plan).Apply,
		Check: plan.Planner(k.plan).Check,
	}
}
