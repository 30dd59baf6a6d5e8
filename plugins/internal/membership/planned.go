package membership

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// plannedAlone says whether the founder has nobody to ask.
func plannedAlone(s bootstrap.Site) bool { return len(s.PlannedNodes()) == 1 }

// reply is a node that has said that it is blank. Only a member can speak as one.
type reply struct {
	name   string
	member bool
}

// lacking names those whose reply the founder still needs, and is empty once it has enough.
func lacking(s bootstrap.Site, founder string, heard []reply) string {
	planned := s.PlannedNodes()
	members, workers := planned.Only(true), planned.Only(false)
	switch {
	case len(planned) == 0:
		// The drop-in does not say how large the site is. The smallest that has peers has two.
		others := slices.DeleteFunc(slices.Clone(heard), func(v reply) bool { return !v.member || v.name == founder })
		if short := max(2, len(s.Peers)) - len(others); short > 0 {
			return fmt.Sprintf("%d more of the site's control planes and witnesses", short)
		}
	case len(members) > 1:
		// All of them: any one could have the only copy of a cluster's data.
		silent := silentNodes(members, heard)
		return strings.Join(slices.DeleteFunc(silent, func(name string) bool { return name == founder }), " and ")
	case len(workers) > 0:
		// They have none of that data, so one that is dead or comes later need not block the site.
		silent := silentNodes(workers, heard)
		if short := len(silent) - (len(workers)-1)/2; short == len(silent) {
			return strings.Join(silent, " and ")
		} else if short > 0 {
			return fmt.Sprintf("%d of the workers %s", short, strings.Join(silent, ", "))
		}
	}
	return ""
}

func silentNodes(r bootstrap.PlannedNodes, heard []reply) (names []string) {
	for _, node := range r {
		if !slices.Contains(heard, reply{node.Name, node.Role != sdk.Worker}) {
			names = append(names, node.Name)
		}
	}
	return names
}
