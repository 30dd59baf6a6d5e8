package cluster

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// proposal is a change of one component's record to this node's definition.
type proposal struct {
	component string
	from, to  kube.Stamp
	applier   string
	peers     []peer
}

func (p proposal) first() bool { return p.from.Config == "" }

func (p proposal) upgrade() bool {
	return !p.first() && (p.from.Version != p.to.Version || p.from.Images != p.to.Images)
}

// objections says who or what is against the change, a clause each. A first
// install takes the applier's settings: the cluster may not form without it.
func (p proposal) objections() []string {
	var objections []string
	if older(p.to.Version, p.from.Version) {
		objections = append(objections, fmt.Sprintf("version %s is never replaced by the older %s", p.from.Version, p.to.Version))
	}
	for _, other := range p.peers {
		wish, runs := other.wish(p.component)
		switch {
		case other.holds(p.first()):
			objections = append(objections, other.named()+" "+string(other.wishes.Hold))
		case !other.votes(), other.wishes == nil && p.first():
		case other.abstains(p.component):
			if other.name == p.applier {
				objections = append(objections, "the applier, node "+other.name+", has no use for it")
			}
		case other.wishes == nil:
			objections = append(objections, other.named()+" has not told its settings yet")
		case !runs:
			objections = append(objections, other.named()+" does not have it")
		case wish.Stamp != p.to && !p.first():
			objections = append(objections, other.named()+" has "+difference(wish.Stamp, p.to))
		}
	}
	return objections
}

// lacking names the nodes that run the component without the images that the
// change would bring. A first install does not wait for absent ones.
func (p proposal) lacking() []string {
	var names []string
	for _, other := range p.peers {
		wish, runs := other.wish(p.component)
		if !runs || other.excused || wish.Pulls || (p.first() && !other.ready) {
			continue
		}
		if slices.ContainsFunc(strings.Fields(p.to.Images), func(image string) bool {
			return !strings.Contains(p.from.Images, image) && (wish.Lacking || !strings.Contains(wish.Images, image))
		}) {
			names = append(names, other.named())
		}
	}
	return names
}

// dissent names the control-plane nodes that differ from the record.
func (p proposal) dissent() []string {
	var warnings []string
	for _, other := range p.peers {
		switch wish, runs := other.wish(p.component); {
		case other.role != sdk.ControlPlane, other.wishes == nil, other.abstains(p.component):
		case !runs:
			warnings = append(warnings, "node "+other.name+" differs from the cluster: it does not have this component")
		case wish.Stamp != p.from:
			warnings = append(warnings, "node "+other.name+" differs from the cluster: it has "+difference(wish.Stamp, p.from))
		}
	}
	return warnings
}

func (p peer) named() string {
	if p.ready {
		return "node " + p.name
	}
	return fmt.Sprintf(`node %s (absent; "keelson overrule %[1]s" goes ahead without it)`, p.name)
}

func difference(has, from kube.Stamp) string {
	if has.Version != from.Version && has.Version != "" && from.Version != "" {
		return fmt.Sprintf("version %s, not %s", has.Version, from.Version)
	}
	return "other settings or manifests"
}

// older is false for versions that have no order.
func older(a, b string) bool {
	first, firstErr := version.ParseGeneric(a)
	second, secondErr := version.ParseGeneric(b)
	return firstErr == nil && secondErr == nil && first.LessThan(second)
}
