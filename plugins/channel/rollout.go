package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// cluster is the nodes that can follow the channel, control planes first.
type cluster struct {
	members []member
	nodes   map[string]sdk.Object
	// blocker names a control plane that cannot. No worker may get ahead of it.
	blocker string
}

func (s *survey) readCluster() cluster {
	c := cluster{nodes: map[string]sdk.Object{}}
	rank := func(node sdk.Object) int {
		order := []sdk.Role{sdk.Worker, sdk.Witness, sdk.ControlPlane}
		return -slices.Index(order, sdk.Role(node.String("metadata", "labels", sdk.RoleLabel)))
	}
	nodes := append(slices.Clone(s.others), s.own)
	slices.SortFunc(nodes, func(a, b sdk.Object) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Ref().Name, b.Ref().Name))
	})
	for _, node := range nodes {
		found, ok := standingOf(node)
		lacks := fmt.Sprintf("node %s needs both [plugins.channel] and [plugins.control-agent]", node.Ref().Name)
		switch {
		case ok && node.String("metadata", "labels", agentLabel) == "true":
			c.members, c.nodes[node.Ref().Name] = append(c.members, member{name: node.Ref().Name, standing: found}), node
		case node.String("metadata", "labels", sdk.RoleLabel) == string(sdk.ControlPlane):
			c.blocker = "waiting, since " + lacks
			fallthrough
		default:
			s.result.warn("%s to get the channel's releases", lacks)
		}
	}
	s.choose(c.members)
	return c
}

func (c cluster) wants(version string) bool {
	return slices.ContainsFunc(c.members, func(m member) bool { return m.target.Version == version })
}

// isBehind goes by the Node too, which has the new version from the start of its trial.
func (c cluster) isBehind(m member) bool {
	booted := c.nodes[m.name].String("metadata", "annotations", socket.ReleaseAnnotation)
	return m.target.Version != "" && m.target.Version != booted
}

// next is the version of the next rollout, or is empty.
func (c cluster) next() string {
	if at := slices.IndexFunc(c.members, c.isBehind); at >= 0 {
		return c.members[at].target.Version
	}
	return ""
}

// fits says whether the rollout would give every node that it has yet to reach the release that it should get.
func (c cluster) fits(r *rollout) bool {
	version := r.Spec.Version
	return c.wants(version) && !slices.ContainsFunc(c.members, func(m member) bool {
		ahead := func(e entry) bool { return e.Name == m.name && e.Phase != succeeded }
		return m.Release.Version != version && m.target.Version != version && slices.ContainsFunc(r.Status.Nodes, ahead)
	})
}

// leadRollout keeps one OSUpgrade at a time. Deleting it withdraws whatever has not begun to reboot.
func (s *survey) leadRollout(ctx context.Context) {
	c, r, asked := s.readCluster(), s.rollout, s.decision.Asked
	next := c.next()
	if r == nil {
		switch {
		case asked != "" && c.wants(asked):
			s.rememberCancel(ctx)
		case asked != "":
			s.forgetRequest(ctx)
		case next != "":
			s.createRollout(ctx, c, next)
		}
		return
	}
	refusal, refused := r.nodeIn(upgrade.Refused)
	switch active := asked == r.Spec.Version && !r.succeeded(); {
	case active && refused:
		s.rememberRefusal(ctx, "node "+refusal.Name+": "+refusal.Reason)
	case active && (c.fits(r) || s.isFinishing(c, next)):
		s.steerRollout(ctx, c)
		s.followRollout()
	case asked != "":
		s.forgetRequest(ctx)
	case next != "" || !r.succeeded():
		s.fix(func() error { return r.delete(ctx, s.host) }, "the rollout of release %s is over", r.Spec.Version)
	}
}

// isFinishing holds the next release back while a node upgrades Kubernetes, but not while it is stuck.
func (s *survey) isFinishing(c cluster, next string) bool {
	version := s.rollout.Spec.Version
	_, busy := s.rollout.nodeIn(upgrade.Rebooting, upgrade.Trial, settling)
	_, isStuck := s.rollout.nodeIn(stuck)
	_, objection := s.objection(c.members, version)
	return (busy || (isStuck && next == "")) && objection == "" && len(s.offersOf(c, version)) > 0
}

// offersOf returns the version's files for the site's boards.
func (s *survey) offersOf(c cluster, version string) []channel.Offer {
	return slices.DeleteFunc(slices.Clone(s.channel.Offers), func(o channel.Offer) bool {
		fits := func(m member) bool { return m.Release.Board == o.Board && m.Release.Arch == o.Arch }
		return o.App != "" || o.Version != version || o.Halted || !o.Includes(s.site()) ||
			!slices.ContainsFunc(c.members, fits)
	})
}

// terms is the part of the spec that follows the channel and the config, as a merge patch, and its fingerprint.
func (s *survey) terms(c cluster, version string, attempt int) (sdk.Object, string) {
	var images []sdk.Object
	allowMetered := true
	for _, o := range s.offersOf(c, version) {
		images = append(images, sdk.Object{
			"version": version, "board": o.Board, "arch": o.Arch, "url": s.relay.url(o, attempt), "sha256": o.File.SHA256,
		})
		allowMetered = allowMetered && s.mayIgnoreMeter(o)
	}
	spec := sdk.Object{
		"catalog": sdk.Object{"images": images}, "allowStop": s.AllowStop, "allowMetered": allowMetered, "window": nil,
	}
	if w := s.maintenance(); w != nil {
		days := append([]string{}, w.Days...)
		spec["window"] = sdk.Object{"start": w.Start, "end": w.End, "days": days, "timeZone": w.TimeZone}
	}
	text, _ := json.Marshal(spec) // it is plain data
	return spec, sdk.Fingerprint(text)[:12]
}

func (s *survey) createRollout(ctx context.Context, c cluster, version string) {
	if blocker := cmp.Or(s.unconfirmed(), c.blocker); blocker != "" {
		s.note(waiting, "release %s is %s", version, blocker)
		return
	}
	const hostname = "kubernetes.io/hostname"
	var selected []string
	for _, m := range c.members {
		if c.isBehind(m) && m.target.Version == version {
			selected = append(selected, c.nodes[m.name].String("metadata", "labels", hostname))
		}
	}
	spec, terms := s.terms(c, version, s.decision.Attempt+1)
	if spec["version"], spec["retry"] = version, s.decision.Retries[version]; s.Window == nil {
		delete(spec, "window")
	}
	spec.Set([]sdk.Object{{"key": hostname, "operator": "In", "values": selected}}, "nodeSelector", "matchExpressions")
	object := kubeobject.New(rolloutRef().APIVersion, rolloutKind, "", rolloutName, sdk.Object{
		"metadata": sdk.Object{"annotations": sdk.Object{termsAnnotation: terms}}, "spec": spec,
	})
	s.note(installing, "release %s is being installed", version)
	s.fix(func() error {
		if err := s.host.Kube.Apply(ctx, object); err != nil {
			return err
		}
		return s.rememberRequest(ctx, version)
	}, "the channel offers release %s", version)
}

// steerRollout pauses it while the channel cannot be read, since it may have been halted.
func (s *survey) steerRollout(ctx context.Context, c cluster) {
	r := s.rollout
	change := func(spec sdk.Object, annotation string, value any, because string) {
		patch := sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{annotation: value}}, "spec": spec}
		s.fix(func() error { return s.host.MergePatch(ctx, rolloutRef(), patch) }, "%s", because)
	}
	switch spec, terms := s.terms(c, r.Spec.Version, s.decision.Attempt); {
	case !s.view.Usable && !r.Spec.Paused:
		change(sdk.Object{"paused": true}, pausedAnnotation, s.unconfirmed(), "the channel cannot be read")
	case terms != r.Metadata.Annotations[termsAnnotation]:
		change(spec, termsAnnotation, terms, "the rollout's terms have changed to "+terms)
	case s.view.Usable && r.Metadata.Annotations[pausedAnnotation] != "":
		change(sdk.Object{"paused": false}, pausedAnnotation, nil, "the channel can be read again")
	}
}

// followRollout notes how it stands, on any node.
func (s *survey) followRollout() {
	r := s.rollout
	if r == nil || r.succeeded() {
		return
	}
	version := r.Spec.Version
	s.result.Wanted = cmp.Or(s.result.Wanted, version)
	trouble, troubled := r.nodeIn(stuck, upgrade.FellBack, upgrade.Refused)
	download, downloading := r.nodeIn(upgrade.Downloading)
	switch ownPause := r.Metadata.Annotations[pausedAnnotation]; {
	case troubled:
		s.note(failed, "release %s is %s on node %s: %s", version, trouble.Phase, trouble.Name, trouble.Reason)
	case r.Spec.Paused && ownPause != "":
		s.note(waiting, "release %s is %s", version, ownPause)
	case r.Spec.Paused:
		s.note(left, "someone has paused the %s", rolloutRef())
	case downloading:
		offer, _ := s.listedForThisNode()
		offer.Version = version
		s.noteProgress(offer, download.Phase, download.Reason)
	case r.Status.Phase == upgrade.Held, r.Status.Phase == pending, s.awaitsDownNode():
		s.note(waiting, "release %s is held: %s", version, r.Status.Reason)
	default:
		s.note(installing, "release %s is being installed", version)
	}
}

// awaitsDownNode tells a wait that may take days from the moment between two nodes' turns.
func (s *survey) awaitsDownNode() bool {
	for _, e := range s.rollout.Status.Nodes {
		if e.Phase != succeeded {
			return e.Phase == pending && e.Name != s.self.Name && !s.isReady(e.Name)
		}
	}
	return false
}

func (s *survey) listedForThisNode() (_ channel.Offer, found bool) {
	for _, listed := range s.rollout.Spec.Catalog.Images {
		if own := s.standing.Release; listed.Board == own.Board && listed.Arch == own.Arch {
			return listed.offer(), true
		}
	}
	return channel.Offer{}, false
}

// takePartInRollout runs the relay during this node's turn, and gives up what the node asked for while it was alone.
func (s *survey) takePartInRollout(ctx context.Context) {
	if s.upgrade.By == name && canBeWithdrawn(s.upgrade.Phase) {
		s.withdrawRequest(ctx)
	}
	if s.rollout == nil {
		return
	}
	turn, _ := s.rollout.nodeIn(starting, upgrade.Downloading)
	if offer, found := s.listedForThisNode(); found && turn.Name == s.self.Name {
		s.serve(ctx, offer, s.rollout.Spec.AllowMetered)
	}
}
