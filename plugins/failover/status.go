package failover

import (
	"fmt"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk"
)

// detail says in a phrase what becomes of this node's pods if it dies.
func (m member) detail(v view) string {
	switch {
	case !v.hasVoters():
		return "off: it takes three control planes or witnesses"
	case v.report.Memory.Promise != nil:
		return "armed with " + v.report.Watchdog
	case m.role == sdk.Witness || m.config.Watchdog == noWatchdog:
		return "not armed, as configured"
	case v.onTrial:
		return "not armed until this release is committed"
	case v.report.Problem != "":
		return "not armed: no watchdog"
	}
	return "not armed until three control planes or witnesses answer and are not on trial"
}

func (m member) warnings(v view) (warnings []string) {
	if !v.hasVoters() {
		return nil
	}
	if v.report.Problem != "" && m.config.Watchdog != noWatchdog {
		warnings = append(warnings, fmt.Sprintf("this node has no usable watchdog (%s), so if it dies, its machines and "+
			"StatefulSets' pods stay down until it is back; give it one, or set plugins.failover.watchdog = %q",
			v.report.Problem, noWatchdog))
	}
	for _, n := range v.nodes {
		switch {
		case n.name == v.self.Name || n.isWitness():
		case n.Stage != protocol.InService:
			warnings = append(warnings, fmt.Sprintf("node %s has stopped, and is out of service until it boots again", n.name))
		case n.Condition("Ready").String("status") == "Unknown" && !n.hasTaint(outOfServiceTaint):
			warnings = append(warnings, fmt.Sprintf("node %s is silent but not known to have failed, so its machines and "+
				"StatefulSets' pods stay; if it is off, move them with: kubectl taint node %[1]s %s=nodeshutdown:NoExecute",
				n.name, outOfServiceTaint))
		}
	}
	return warnings
}
