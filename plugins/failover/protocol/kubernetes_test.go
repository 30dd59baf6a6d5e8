package protocol

import (
	"slices"
	"time"
)

// reportLimit is how soon a kubelet that has read its pods has reported its boot.
const reportLimit = 4 * time.Second

// simPod is a StatefulSet of one.
type simPod struct {
	node *simNode
	// hasVolume has the kubelet report its boot before it starts the pod.
	hasVolume bool
}

// findQuorum returns the voters whose API servers work: a leader and those that it reaches, if they are a majority.
func (w *world) findQuorum() []*simNode {
	voters := slices.DeleteFunc(slices.Clone(w.nodes), func(n *simNode) bool { return !n.voter })
	for _, leader := range voters {
		reached := slices.DeleteFunc(slices.Clone(voters), func(n *simNode) bool {
			return !w.awake(n) || w.now < n.kubeletAt || !w.linked(leader, n)
		})
		if w.now >= w.apiDownUntil && slices.Contains(reached, leader) && len(reached) >= majority(len(voters)) {
			return reached
		}
	}
	return nil
}

func (w *world) reachesAPI(n *simNode) bool {
	return w.awake(n) && w.now >= n.kubeletAt &&
		slices.ContainsFunc(w.quorum, func(server *simNode) bool { return w.linked(n, server) })
}

func (w *world) runKubernetes() {
	if w.now%(5*step) != 0 {
		return
	}
	w.quorum = w.findQuorum()
	for _, n := range w.nodes {
		if w.reachesAPI(n) {
			w.runKubelet(n)
			if w.now >= n.keelsonDownUntil {
				w.runPlugin(n)
			}
		}
	}
	for _, pod := range w.pods {
		if w.quorum != nil && pod.node.record.Stage == OutOfService {
			w.reschedule(pod)
		}
	}
}

func (w *world) reschedule(pod *simPod) {
	for _, i := range w.Perm(len(w.nodes)) {
		if n := w.nodes[i]; n.takesPods && n.record.Stage == InService && w.reachesAPI(n) {
			pod.node = n
			return
		}
	}
}

// runKubelet never stops a pod, which is the worst that a long grace period can do.
func (w *world) runKubelet(n *simNode) {
	if boot := n.boot(); !n.reports {
		n.reports = true
		w.after(w.upTo(reportLimit), func() {
			if n.on && n.boot() == boot {
				n.record.Boot, n.version, n.reported = boot, n.version+1, true
			}
		})
	}
	for _, pod := range w.pods {
		if n.running[pod] || pod.node != n || n.record.Stage != InService || (pod.hasVolume && !n.reported) {
			continue
		}
		for _, other := range w.nodes {
			if other.running[pod] {
				w.violate("two copies overlap, on %s and %s", other.key, n.key)
			}
		}
		n.running[pod] = true
	}
}

func (w *world) runPlugin(n *simNode) {
	if n.record.Key != n.key || n.record.Promise != n.memory.Promise {
		n.record.Key, n.record.Promise, n.version = n.key, n.memory.Promise, n.version+1
	}
	roster := Roster{}
	if n.takesPods {
		roster.PromiseIn = n.boot()
	}
	for _, other := range w.nodes {
		if r := other.record; r.Key != "" {
			roster.Members = append(roster.Members, Member{
				Key: r.Key, Voter: other.voter, Promise: r.Binding(), Stage: r.Stage, StageBoot: r.StageBoot,
			})
			if next := r.Next(n.verdicts); n.voter && next != r.Stage {
				w.writeStage(other, next)
			}
		}
	}
	if roster.PromiseIn != n.roster.PromiseIn || !slices.Equal(roster.Members, n.roster.Members) {
		if n.roster = roster; n.machine != nil {
			n.machine.SetRoster(w.clock(n), roster)
		}
	}
}

// writeStage may take effect long after it was decided.
func (w *world) writeStage(n *simNode, stage Stage) {
	version, boot := n.version, n.record.Boot
	w.after(w.upTo(w.maxWriteDelay), func() {
		if w.quorum == nil || (n.version != version && w.flaw != writesBlindly) {
			return
		}
		w.note("%s is at stage %d", n.key, stage)
		if stage != InService && n.on && !n.paused && (n.boot() == boot || n.reported) {
			w.violate("%s was taken for dead while it ran", n.key)
		}
		if stage == OutOfService {
			w.takeovers++
		}
		n.record.Stage, n.record.StageBoot, n.version = stage, boot, n.version+1
	})
}
