package channel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
)

// survey is one look at the channel, the node and the site. It changes nothing but the relay's list of files.
type survey struct {
	node
	host *sdk.Host

	view    view
	channel channel.Channel
	self    sdk.NodeFacts
	// own is this node's Node, and others are the rest of its cluster. rollout is nil if there is no OSUpgrade.
	own     sdk.Object
	others  []sdk.Object
	rollout *rollout
	onTrial bool
	// upgrade is the upgrade plugin's status, unless it has given upgradeErr.
	upgrade    upgrade.Status
	upgradeErr error
	standing   standing
	decision   decision

	// step is the first that was found. What the survey finds after it is only for show.
	step    plan.Step
	files   map[string]download.Source
	recheck time.Duration
	result  result
	install *appRequest
	// releaseIsNext means that one is about to be asked for, so no app should begin its probation.
	releaseIsNext bool
}

func (n node) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, err := n.survey(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	switch listening, needed := n.relay.offer(s.files), len(s.files) > 0; {
	case needed && !listening:
		return plan.Fix(func() error { return n.relay.listen(true) }, "a download needs the relay"), nil
	case s.step.Do != nil:
		return s.step, nil
	case listening && !needed:
		return plan.Fix(func() error { return n.relay.listen(false) }, "no download needs the relay"), nil
	}
	return plan.Report(s.status()), nil
}

func (n node) survey(ctx context.Context, host *sdk.Host) (*survey, error) {
	s := &survey{node: n, host: host, files: map[string]download.Source{}}
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	s.keepStanding(ctx)
	decides := s.keepDecision(ctx)
	switch {
	case !s.inCluster():
		s.upgradeAlone(ctx)
	case decides:
		s.leadRollout(ctx)
	default:
		s.followRollout()
	}
	if s.inCluster() {
		s.takePartInRollout(ctx)
	}
	if n.board.Node.Role == sdk.ControlPlane {
		s.installApps(ctx, decides)
	}
	return s, nil
}

func (s *survey) read(ctx context.Context) (err error) {
	if s.polls() {
		if s.view, err = store.ReadJSON[view](ctx, s.host, viewFile); err != nil {
			return err
		}
		s.channel = s.verified(s.host, s.view.Copy.Signed)
	}
	if _, s.own, s.others, err = sitefiles.Nodes(ctx, s.host); err != nil {
		return err
	}
	if s.own != nil {
		if s.rollout, err = readRollout(ctx, s.host); err != nil {
			return err
		}
	}
	var selfErr, trialErr, standingErr error
	s.self, selfErr = s.host.Facts.Node(ctx)
	s.onTrial, trialErr = sdk.OnTrial(ctx, s.host.Facts)
	s.upgrade, s.upgradeErr = upgrader(s.host.Programs.Query).Status(ctx)
	s.standing, standingErr = store.LoadState[standing](ctx, s.host, standingKey)
	return errors.Join(selfErr, trialErr, standingErr, s.readDecision(ctx))
}

// inCluster stays true until a rollout has ended, if the other nodes leave meanwhile.
func (s *survey) inCluster() bool {
	return len(s.others) > 0 || (s.rollout != nil && !s.rollout.succeeded())
}

// other returns another node's Node, or nil.
func (s *survey) other(node string) sdk.Object {
	for _, found := range s.others {
		if found.Ref().Name == node {
			return found
		}
	}
	return nil
}

func (s *survey) isReady(other string) bool {
	return s.other(other).Condition("Ready").String("status") == "True"
}

func (s *survey) fix(do func() error, format string, args ...any) {
	if s.step.Do == nil {
		s.step = plan.Fix(do, format, args...)
	}
}

func (s *survey) recheckIn(wait time.Duration) { s.recheck = min(cmp.Or(s.recheck, wait), wait) }

// busyPeriod paces the look at an upgrade, which the host cannot watch. It also keeps the relay's process.
func (s *survey) busyPeriod() time.Duration { return min(s.Every, 10*time.Second) }

// unconfirmed says why nothing may begin, if the channel may have been halted since it was last read.
func (s *survey) unconfirmed() string {
	switch {
	case s.view.Usable:
		return ""
	case s.view.Problem == "" && s.URL == "":
		return "waiting for the stick " + s.StickLabel
	}
	return "waiting until the channel can be read"
}

// mayNotDisturb says why the site must be left alone now, or is empty.
func (s *survey) mayNotDisturb() string {
	w, now := s.maintenance(), time.Now()
	if w == nil {
		return s.unconfirmed()
	}
	opens, closes, _ := w.Span(now) // it is valid
	if opens.After(now) {
		s.recheckIn(opens.Sub(now))
	} else {
		s.recheckIn(closes.Sub(now))
	}
	return cmp.Or(s.unconfirmed(), w.Closed(now, s.channel.Signed))
}
