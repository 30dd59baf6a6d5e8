package kubevirt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// guard refuses a disruption that would stop a virtual machine, unless the caller allows that.
func guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	machines, err := host.Kube.List(ctx, instances())
	if err != nil {
		return fmt.Errorf("list the virtual machines on this node: %w", err)
	}
	hasTarget, err := hasMigrationTarget(ctx, host, self.Name)
	if err != nil {
		return fmt.Errorf("list the nodes that virtual machines could migrate to: %w", err)
	}
	var unmovable []string
	for _, machine := range machines {
		ref, phase := machine.Ref(), machine.String("status", "phase")
		if arriving(machine, self.Name) {
			return fmt.Errorf("virtual machine %s/%s is migrating to this node; wait for it to arrive", ref.Namespace, ref.Name)
		}
		if machine.String("status", "nodeName") != self.Name || phase == "Succeeded" || phase == "Failed" {
			continue
		}
		reason := whyNotMigratable(machine, hasTarget && disruption.ClusterSize > 1)
		if reason == "" && disruption.Action == sdk.Stop {
			reason = `a stop does not migrate it; run "keelson drain" first`
		}
		if reason != "" {
			unmovable = append(unmovable, fmt.Sprintf("%s/%s (%s)", ref.Namespace, ref.Name, reason))
		}
	}
	if len(unmovable) == 0 || disruption.AllowStop {
		return nil
	}
	return fmt.Errorf("these virtual machines cannot migrate: %s; stop them, or allow the %s to stop them",
		kubeobject.Enumerate(unmovable), disruption.Action)
}

// hasMigrationTarget says whether another node would take a machine now.
func hasMigrationTarget(ctx context.Context, host *sdk.Host, self string) (bool, error) {
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node", Labels: schedulableLabel + "=true"})
	return slices.ContainsFunc(nodes, func(node sdk.Object) bool {
		return node.Ref().Name != self && !addonkit.Cordoned(node) && addon.Condition(node, "Ready", "True").Ready
	}), err
}

func arriving(machine sdk.Object, self string) bool {
	migration := machine.Object("status", "migrationState")
	return migration.String("targetNode") == self && !migration.Bool("completed") && !migration.Bool("failed")
}

// whyNotMigratable says why a drain would not move a machine, or nothing.
func whyNotMigratable(machine sdk.Object, hasTarget bool) string {
	switch migratable := machine.Condition("LiveMigratable"); {
	case migratable.String("status") != "True":
		return cmp.Or(migratable.String("reason"), "not known to be migratable")
	case machine.String("spec", "evictionStrategy") == "None":
		return "its evictionStrategy is None"
	case !hasTarget:
		return "no other node can take it"
	}
	return ""
}
