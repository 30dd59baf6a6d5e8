package osupgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/upgrade"
)

// maxListed is how many nodes fit in a column of "kubectl get".
const maxListed = 8

// Summarise returns the status that follows from the entries. The time only
// dates a condition that changes.
func (r *Rollout) Summarise(now time.Time) Status {
	s := Status{
		ObservedGeneration: r.Generation, Version: r.Spec.Version, Goal: r.Spec.goal(),
		Done: fmt.Sprintf("%d/%d", r.count(Succeeded), len(r.entries)), Summary: r.list(), Nodes: slices.Clone(r.entries),
	}
	s.Phase, s.Reason = r.phase(now)
	s.Conditions = []Condition{r.condition("Complete", s, Succeeded, now), r.condition("Failed", s, Failed, now)}
	return s
}

func (r *Rollout) count(phase Phase) (n int) {
	for _, e := range r.entries {
		if e.Phase == phase {
			n++
		}
	}
	return n
}

func (r *Rollout) list() string {
	var parts []string
	counted := []Phase{Succeeded, Pending, Skipped}
	for _, e := range r.entries {
		if len(r.entries) <= maxListed || !slices.Contains(counted, e.Phase) {
			parts = append(parts, e.String())
		}
	}
	for _, phase := range counted {
		if n := r.count(phase); n > 0 && len(r.entries) > maxListed {
			parts = append(parts, fmt.Sprintf("%d %s", n, phase))
		}
	}
	return strings.Join(parts, ", ")
}

func (r *Rollout) phase(now time.Time) (Phase, string) {
	current, unfinished := r.Current()
	reason := r.explain(current)
	if reason != "" {
		reason = current.Name + ": " + reason
	}
	switch skipped := r.count(Skipped); {
	case len(r.entries) == 0:
		return Pending, "no node matches spec.nodeSelector"
	case skipped == len(r.entries):
		return Pending, "no selected node runs the agent: enable the plugin control-agent on them"
	case !unfinished && skipped > 0:
		return Succeeded, fmt.Sprintf("%d of the selected nodes run no agent, and were skipped", skipped)
	case !unfinished:
		return Succeeded, ""
	case r.Halted():
		return Failed, fmt.Sprintf("%s; to try again, set spec.retry to %d", reason, r.Spec.Retry+1)
	case r.Spec.Paused:
		return Paused, "spec.paused is set"
	case r.Behind != "":
		return Pending, "waiting for OSUpgrade " + r.Behind + ", which has some of the same nodes, to end or be deleted"
	case r.Spec.Window != nil && r.windowFault(now) != nil:
		return Held, r.windowFault(now).Error()
	case current.Failed():
		return Progressing, current.Name + ": waiting for its agent to act on the changed spec"
	case current.Phase == Held, current.Phase == Stuck, current.Phase == Phase(upgrade.Staged) && current.Reason != "":
		return Held, reason
	}
	return Progressing, reason
}

func (r *Rollout) windowFault(now time.Time) error {
	_, err := r.Spec.Window.Next(now)
	return err
}

// explain goes by the Node while its agent is not running.
func (r *Rollout) explain(current Entry) string {
	switch unreadyReason := r.nodes[current.Name].unreadyReason(); {
	case current.mayRunRelease() && r.nodes[current.Name].Labels[AgentLabel] != "true":
		return "it has lost the label " + AgentLabel + "=true, and with it its agent; " +
			"see whether the release enables control-agent, or change the spec to go on without it"
	case current.Phase == Pending && unreadyReason != "":
		return "waiting for its agent; " + unreadyReason
	case current.Phase == Pending:
		return "waiting for its agent"
	case current.Phase == Phase(upgrade.Rebooting):
		return cmp.Or(unreadyReason, current.Reason)
	default:
		return cmp.Or(current.Reason, unreadyReason)
	}
}

func (r *Rollout) condition(conditionType string, s Status, trueIn Phase, now time.Time) Condition {
	c := Condition{Type: conditionType, Status: "False", Reason: string(s.Phase), ObservedGeneration: r.Generation}
	if s.Phase == trueIn {
		c.Status, c.Message = "True", s.Reason
	}
	c.LastTransitionTime = now.UTC().Truncate(time.Second)
	if before := find(r.Status.Conditions, conditionType); before.Status == c.Status {
		c.LastTransitionTime = before.LastTransitionTime
	}
	return c
}
