package scope

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"keelson.dev/keelson/host/services/kube"
)

// proposal is a change of one component's inventory to this node's definition.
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
		objections = append(objections, "version "+p.from.Version+" is never replaced by the older "+p.to.Version)
	}
	for _, other := range p.peers {
		wanted, runs := other.request(p.component)
		switch {
		case other.blocks(p.first()):
			objections = append(objections, other.named()+" "+string(other.requests.Blocker))
		case !other.votes(), other.requests == nil && p.first():
		case other.abstains(p.component):
			if other.name == p.applier {
				objections = append(objections, "the applier, node "+other.name+", has no use for it")
			}
		case other.requests == nil:
			objections = append(objections, other.named()+" has not told its settings yet")
		case !runs:
			objections = append(objections, other.named()+" does not have it")
		case wanted.Stamp != p.to && !p.first():
			objections = append(objections, other.named()+" has "+difference(wanted.Stamp, p.to))
		}
	}
	return objections
}

// lacking names the nodes that run the component without the images that the
// change would bring. A first install does not wait for absent ones.
func (p proposal) lacking() []string {
	var names []string
	for _, other := range p.peers {
		wanted, runs := other.request(p.component)
		if !runs || other.ignored || wanted.Pulls || (p.first() && !other.ready) {
			continue
		}
		if slices.ContainsFunc(strings.Fields(p.to.Images), func(image string) bool {
			return !strings.Contains(p.from.Images, image) && (wanted.Lacking || !strings.Contains(wanted.Images, image))
		}) {
			names = append(names, other.named())
		}
	}
	return names
}

// dissent names the control-plane nodes that differ from the inventory.
func (p proposal) dissent() []string {
	var warnings []string
	for _, other := range p.peers {
		switch wanted, runs := other.request(p.component); {
		case !other.duties.Decides, other.requests == nil, other.abstains(p.component):
		case !runs:
			warnings = append(warnings, "node "+other.name+" differs from the cluster: it does not have this component")
		case wanted.Stamp != p.from:
			has := difference(wanted.Stamp, p.from)
			warnings = append(warnings, "node "+other.name+" differs from the cluster: it has "+has)
		}
	}
	return warnings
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
