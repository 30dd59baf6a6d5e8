package main

import (
	"context"
	"slices"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
)

// otherPlugins, with the add-ons and the defaults, is all but the other engines.
const otherPlugins = `
[plugins.boost]
cgroups = ["system.slice"]
[plugins.control-agent]
[plugins.kube-vip]
[plugins.tie-breaker]
[plugins.upgrade]
`

// everyPlugin returns the options for the node "a".
func (b bench) everyPlugin(ctx context.Context, moreConfig string) ([]string, error) {
	upstream, err := manifests(ctx, fixture.AddOns()...)
	if err != nil {
		return nil, err
	}
	board := fixture.AddOnBoard("", "", "")
	standIns, err := b.files.StandIns(ctx, upstream, board)
	if err != nil {
		return nil, err
	}
	options, err := b.withFloatingAddress(ctx, board+otherPlugins+moreConfig, 1)
	return slices.Concat(standIns, options, b.files.DropIn("a")), err
}

func (b bench) addOns(ctx context.Context) ([]figure, error) {
	options, err := b.everyPlugin(ctx, "")
	if err != nil {
		return nil, err
	}
	f := figure{name: "addons"}
	err = b.alternate(ctx, func(ctx context.Context, lab rig.Lab) error {
		n, err := b.powerOn(ctx, lab, "a", options)
		if err != nil {
			return err
		}
		device, err := n.settle(ctx)
		if err != nil {
			return err
		}
		var last float64
		for _, c := range device.Components {
			last = max(last, c.ReadyAt)
		}
		f.ours.add("all ready", last)
		f.baseline.add("critical path", criticalPath(device))
		return nil
	})
	return []figure{f}, err
}

// criticalPath is the longest chain of the graph, with each component taking
// as long as it did, and starting the instant that it may.
func criticalPath(device report.Device) float64 {
	components, ends := map[string]report.Component{}, map[string]float64{}
	for _, c := range device.Components {
		components[c.Name] = c
	}
	var endOf func(name string) float64
	endOf = func(name string) float64 {
		if end, known := ends[name]; known {
			return end
		}
		c, start := components[name], 0.0
		for _, edge := range c.Edges {
			start = max(start, endOf(edge.On))
		}
		ends[name] = start + max(c.ReadyAt-c.StartedAt, 0)
		return ends[name]
	}
	var longest float64
	for name := range components {
		longest = max(longest, endOf(name))
	}
	return longest
}
