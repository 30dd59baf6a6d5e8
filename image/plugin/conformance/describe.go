package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
)

// checkDescription returns the components that a device would run, in order.
func (c *checker) checkDescription(ctx context.Context) []string {
	before := files(c.dir.root(), true)
	if err := c.restart(ctx); err != nil {
		if problems, ok := errors.AsType[sdk.Problems](err); ok {
			err = c.config.Locate([]string{"plugins", c.report.Plugin}, problems)
		}
		c.report.add("", Failed.because("%s", classify("Describe", err).detail), Describes)
		c.report.add("", Blocked.because("there is no description"), NoSideEffects, Repeatable)
		return nil
	}
	live, valid := c.order()
	repeatable := c.describeAgain(ctx)
	pure := passed()
	if changed := before.differences(files(c.dir.root(), true)); len(changed) > 0 {
		pure = Failed.because("it changed %s", some(changed))
	}
	c.report.add("", valid, Describes)
	c.report.add("", pure, NoSideEffects)
	c.report.add("", repeatable, Repeatable)
	return live
}

// describeAgain asks several times, for a small map often keeps its order by chance.
func (c *checker) describeAgain(ctx context.Context) finding {
	first := outline(c.components)
	for _, ask := range []func(context.Context) error{c.describe, c.describe, c.describe, c.restart} {
		if err := ask(ctx); err != nil {
			return Failed.because("%s", classify("a later Describe", err).detail)
		}
		if changed := first.differences(outline(c.components)); len(changed) > 0 {
			return Failed.because("two descriptions differ in %s", some(changed))
		}
	}
	return passed()
}

// outline has an entry for every field, and so for those that the SDK gains.
func outline(components []sdk.Component) state {
	fields := state{}
	for _, component := range components {
		for field, value := range reflect.ValueOf(component).Fields() {
			key := component.Name + "." + field.Name
			if text, err := json.Marshal(value.Interface()); err == nil {
				fields[key] = string(text)
			} else {
				fields[key] = fmt.Sprint(value.IsZero()) // it contains functions
			}
		}
		for _, command := range component.Commands {
			fields[component.Name+".Commands"] += fmt.Sprintln(command.Name, command.Usage, command.Summary)
		}
	}
	return fields
}

func (c *checker) order() (live []string, valid finding) {
	valid = passed()
	if len(c.components) == 0 {
		valid = Blocked.because("it describes none with this config and root")
	}
	all := graph.Build([]graph.Description{
		{Plugin: "(the rest)", Components: standIns(c.components)},
		{Plugin: c.report.Plugin, Components: c.components},
	}, c.config.Board.Node.Role)
	for _, node := range all.Nodes {
		switch ours := node.Plugin == c.report.Plugin; {
		case node.Invalid != "":
			valid = valid.or(Blocked.because("%s: %s", node.Name, node.Invalid))
		case node.Fault != "":
			valid = valid.or(Failed.because("%v", node.Err()))
		case ours && node.NotApplicable != "":
			valid = valid.or(Blocked.because("%s is not applicable here: %s", node.Name, node.NotApplicable))
		case ours:
			live = append(live, node.Name)
		}
	}
	return live, valid
}

// standIns play the spine, and whatever else the plugin needs and does not bring.
func standIns(components []sdk.Component) []sdk.Component {
	needs := map[string][]string{
		sdk.EngineFiles: {sdk.Identity}, sdk.Kubelet: {sdk.Runtime, sdk.EngineFiles}, sdk.KubernetesAPI: {sdk.Kubelet},
		sdk.PodNetwork: {sdk.KubernetesAPI}, sdk.ClusterDNS: {sdk.PodNetwork},
	}
	wanted := []string{
		sdk.Identity, sdk.Runtime, sdk.EngineFiles, sdk.Kubelet, sdk.KubernetesAPI, sdk.PodNetwork, sdk.ClusterDNS,
	}
	var offered []string
	for _, component := range components {
		wanted = append(wanted, component.Needs...)
		offered = append(append(offered, component.Name), component.Provides...)
	}
	var others []sdk.Component
	for _, name := range wanted {
		if !slices.Contains(offered, name) {
			offered = append(offered, name)
			others = append(others, sdk.Component{
				Name: fmt.Sprint("stand-in-", len(others)), Provides: []string{name}, Needs: needs[name],
			})
		}
	}
	return others
}
