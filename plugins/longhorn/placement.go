package longhorn

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

const (
	// taintsAnnotation lists the taints of a node's own config. Pods that
	// tolerate them run there and want volumes, so Longhorn tolerates them too.
	taintsAnnotation  = "keelson.dev/longhorn-tolerates"
	tolerationSetting = "taint-toleration"
	cordonTaint       = "node.kubernetes.io/unschedulable:NoSchedule"
)

// tolerations are in the syntax of Longhorn's setting: "key=value:effect" or "key:effect".
type tolerations []string

func parseTolerations(text string) tolerations {
	return slices.DeleteFunc(strings.Split(strings.ReplaceAll(text, " ", ""), ";"), func(t string) bool {
		return strings.Count(t, ":") != 1
	})
}

func (t tolerations) String() string { return strings.Join(t, ";") }

func (t tolerations) objects() []sdk.Object {
	var objects []sdk.Object
	for _, text := range t {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, exact := strings.Cut(pair, "=")
		toleration := sdk.Object{"key": key, "operator": "Exists", "effect": effect}
		if exact {
			toleration["operator"], toleration["value"] = "Equal", value
		}
		objects = append(objects, toleration)
	}
	return objects
}

// addTo gives a pod spec those that it lacks, and says whether there were any.
func (t tolerations) addTo(pod sdk.Object) (changed bool) {
	for _, wanted := range t.objects() {
		if have := pod.Objects("tolerations"); !tolerated(have, wanted) {
			pod["tolerations"], changed = append(have, wanted), true
		}
	}
	return changed
}

func tolerated(by []sdk.Object, taint sdk.Object) bool {
	return slices.ContainsFunc(by, func(t sdk.Object) bool {
		return slices.Contains([]string{"", taint.String("key")}, t.String("key")) &&
			slices.Contains([]string{"", taint.String("effect")}, t.String("effect")) &&
			(t.String("operator") == "Exists" || t.String("value") == taint.String("value"))
	})
}

// placement is where Longhorn runs.
type placement struct {
	tolerations tolerations
	// size counts the nodes that can store replicas, whether or not they are up.
	size int
	// alone says that no other node carries workloads.
	alone bool
	// excluded maps each other node that carries workloads to the taint that keeps Longhorn off it.
	excluded map[string]string
	// podRanges are those that nodes have been given.
	podRanges []netip.Prefix
}

func (c config) readPlacement(ctx context.Context, host *sdk.Host) (placement, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return placement{}, fmt.Errorf("count the cluster's nodes: %w", err)
	}
	nodes, err := host.Kube.List(ctx, addonkit.Nodes())
	if err != nil {
		return placement{}, err
	}
	p := placement{tolerations: c.tolerations(nodes), size: max(1, members.Size()), excluded: map[string]string{}}
	p.alone, p.podRanges = p.size == 1, givenRanges(nodes)
	for _, member := range members {
		taint := p.untoleratedTaint(addon.Find(nodes, "Node", member.Name))
		if taint == "" || member.Role == sdk.Witness {
			continue
		}
		// A manager that was there before the taint stays, and so does one that a patch lets in.
		node, err := addon.Lookup(ctx, host, own("Node", member.Name))
		if err != nil {
			return placement{}, err
		}
		if node == nil || managerMissing(node) {
			p.excluded[member.Name] = taint
			p.size--
		}
	}
	return p, nil
}

func managerMissing(node sdk.Object) bool {
	return node.Condition("Ready").String("reason") == "ManagerPodMissing"
}

func (c config) tolerations(nodes []sdk.Object) tolerations {
	given, _ := settingText(c.Settings[tolerationSetting])
	all := parseTolerations(given)
	for _, node := range nodes {
		own := parseTolerations(node.String("metadata", "annotations", taintsAnnotation))
		// Tolerating a cordon would keep every drain from ending.
		own = slices.DeleteFunc(own, func(t string) bool { return strings.HasPrefix(t, ":") || nodetaint.Passing(t) })
		all = append(all, own...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (p placement) untoleratedTaint(node sdk.Object) string {
	for _, taint := range node.Objects("spec", "taints") {
		key, effect := taint.String("key"), taint.String("effect")
		if effect != "PreferNoSchedule" && !nodetaint.Passing(key) && !tolerated(p.tolerations.objects(), taint) {
			return key + ":" + effect
		}
	}
	return ""
}

// repairs lets Longhorn's own DaemonSets onto a tainted node. Longhorn changes
// them only once every volume is detached, though no I/O depends on their pods.
func (p placement) repairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	if len(p.tolerations) == 0 {
		return nil, nil
	}
	engine, err := defaultEngineImage(ctx, host)
	if engine == nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	for _, ref := range []sdk.Ref{csiPluginRef(), engineSetRef(engine)} {
		set, err := addon.Lookup(ctx, host, ref)
		if err != nil {
			return nil, err
		}
		if pod := manifest.PodSpec(set.Clone()); pod != nil && p.tolerations.addTo(pod) {
			change := sdk.Object{}
			change.Set(pod["tolerations"], "spec", "template", "spec", "tolerations")
			repairs = append(repairs, addonkit.PatchRepair(host, ref, change, "%s does not tolerate the nodes' taints", ref))
		}
	}
	return repairs, nil
}
