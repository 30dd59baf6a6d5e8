package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

func guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	machines, err := host.Kube.List(ctx, instances())
	if err != nil {
		return fmt.Errorf("cannot tell which machines run here: %w", err)
	}
	refuge, err := hasRefuge(ctx, host, self.Name)
	if err != nil {
		return fmt.Errorf("cannot tell where machines could move: %w", err)
	}
	var pinned []string
	for _, machine := range machines {
		ref, phase := machine.Ref(), machine.String("status", "phase")
		if arriving(machine, self.Name) {
			return fmt.Errorf("machine %s/%s is migrating to this node; wait for it to arrive", ref.Namespace, ref.Name)
		}
		if machine.String("status", "nodeName") != self.Name || phase == "Succeeded" || phase == "Failed" {
			continue
		}
		reason := whyPinned(machine, refuge && disruption.ClusterSize > 1)
		if reason == "" && disruption.Action == sdk.Stop {
			reason = `a stop moves nothing, but "keelson drain" would`
		}
		if reason != "" {
			pinned = append(pinned, fmt.Sprintf("%s/%s (%s)", ref.Namespace, ref.Name, reason))
		}
	}
	if len(pinned) == 0 || disruption.AllowStop {
		return nil
	}
	return fmt.Errorf("these machines cannot migrate: %s; stop them, or allow the %s to stop them", addon.Enumerate(pinned), disruption.Action)
}

// hasRefuge says whether another node would take a machine now.
func hasRefuge(ctx context.Context, host *sdk.Host, self string) (bool, error) {
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node", Labels: schedulableLabel + "=true"})
	return slices.ContainsFunc(nodes, func(node sdk.Object) bool {
		return node.Ref().Name != self && !addonkit.Cordoned(node) && addon.Condition(node, "Ready", "True").Ready
	}), err
}

func arriving(machine sdk.Object, self string) bool {
	migration := machine.Object("status", "migrationState")
	return migration.String("targetNode") == self && !migration.Bool("completed") && !migration.Bool("failed")
}

// whyPinned says why a drain would not move a machine, or nothing.
func whyPinned(machine sdk.Object, refuge bool) string {
	switch migratable := machine.Condition("LiveMigratable"); {
	case migratable.String("status") != "True":
		return cmp.Or(migratable.String("reason"), "not known to be migratable")
	case machine.String("spec", "evictionStrategy") == "None":
		return "its evictionStrategy is None"
	case !refuge:
		return "no other node can take it"
	}
	return ""
}
