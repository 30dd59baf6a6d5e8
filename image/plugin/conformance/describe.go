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
func (b *bench) checkDescription(ctx context.Context) []string {
	before := files(b.dir.root(), true)
	if err := b.restart(ctx); err != nil {
		if problems, ok := errors.AsType[sdk.Problems](err); ok {
			err = b.config.Locate([]string{"plugins", b.report.Plugin}, problems)
		}
		b.report.add("", Failed.because("%s", blame("Describe", err).detail), Describes)
		b.report.add("", Blocked.because("there is no description"), NoSideEffects, Repeatable)
		return nil
	}
	live, valid := b.order()
	repeatable := b.describeAgain(ctx)
	pure := passed()
	if changed := before.differences(files(b.dir.root(), true)); len(changed) > 0 {
		pure = Failed.because("it changed %s", some(changed))
	}
	b.report.add("", valid, Describes)
	b.report.add("", pure, NoSideEffects)
	b.report.add("", repeatable, Repeatable)
	return live
}

// describeAgain asks several times, for a small map often keeps its order by chance.
func (b *bench) describeAgain(ctx context.Context) verdict {
	first := outline(b.components)
	for _, ask := range []func(context.Context) error{b.describe, b.describe, b.describe, b.restart} {
		if err := ask(ctx); err != nil {
			return Failed.because("%s", blame("a later Describe", err).detail)
		}
		if changed := first.differences(outline(b.components)); len(changed) > 0 {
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
				fields[key] = fmt.Sprint(value.IsZero()) // it holds functions
			}
		}
		for _, command := range component.Commands {
			fields[component.Name+".Commands"] += fmt.Sprintln(command.Name, command.Usage, command.Summary)
		}
	}
	return fields
}

func (b *bench) order() (live []string, valid verdict) {
	valid = passed()
	if len(b.components) == 0 {
		valid = Blocked.because("it describes none with this config and root")
	}
	all := graph.Build([]graph.Description{
		{Plugin: "(the rest)", Components: standIns(b.components)},
		{Plugin: b.report.Plugin, Components: b.components},
	}, b.config.Board.Node.Role)
	for _, node := range all.Nodes {
		switch ours := node.Plugin == b.report.Plugin; {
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
	wanted := []string{sdk.Identity, sdk.Runtime, sdk.EngineFiles, sdk.Kubelet, sdk.KubernetesAPI, sdk.PodNetwork, sdk.ClusterDNS}
	var offered []string
	for _, component := range components {
		wanted = append(wanted, component.Needs...)
		offered = append(append(offered, component.Name), component.Provides...)
	}
	var others []sdk.Component
	for _, name := range wanted {
		if !slices.Contains(offered, name) {
			offered = append(offered, name)
			others = append(others, sdk.Component{Name: fmt.Sprint("stand-in-", len(others)), Provides: []string{name}, Needs: needs[name]})
		}
	}
	return others
}
