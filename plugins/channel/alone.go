package channel

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// sentFile has the last request of this boot, since the upgrade's status does not repeat it.
	sentFile = runDir + "/sent.json"
	// bootPatience lets Kubernetes finish its own upgrade before the next release. After it, that may be the cure.
	bootPatience = 20 * time.Minute
	// othersPeriod paces the look at a person's upgrade.
	othersPeriod = 5 * time.Minute
)

// upgrader reaches whichever plugin has "keelson upgrade", with one of the methods of [sdk.Programs].
func upgrader(run func(context.Context, sdk.Program) ([]byte, error)) upgrade.Client {
	return upgrade.Client{Invoke: func(ctx context.Context, command string, call sdk.Invocation) error {
		input, _ := io.ReadAll(call.Stdin) // it is in memory
		output, err := run(ctx, sdk.Program{Name: "keelson", Args: append([]string{command}, call.Args...), Input: input})
		if err == nil {
			_, err = call.Stdout.Write(output)
		}
		return err
	}}
}

func isIn(phase upgrade.Phase, phases ...upgrade.Phase) bool { return slices.Contains(phases, phase) }

// isStaged means that the release is in its slot.
func isStaged(phase upgrade.Phase) bool {
	return isIn(phase, upgrade.Staged, upgrade.Held, upgrade.Draining)
}

// canBeWithdrawn is false from the point of no return on.
func canBeWithdrawn(phase upgrade.Phase) bool {
	return isStaged(phase) || isIn(phase, upgrade.Downloading, upgrade.Writing, upgrade.Paused)
}

func (s *survey) upgradeAlone(ctx context.Context) {
	members := []member{{name: s.self.Name, standing: s.standing}}
	s.choose(members)
	target, status, asked := members[0].target, s.upgrade, s.decision.Asked
	ours, wanted := status.By == name, target.Version != ""
	switch {
	case s.upgradeErr != nil && wanted:
		s.note(waiting, "release %s needs [plugins.upgrade], which does not answer: %v", target.Version, s.upgradeErr)
		s.recheckIn(min(s.Every, othersPeriod))
	case s.upgradeErr != nil:
	case s.onTrial, isIn(status.Phase, upgrade.Rebooting, upgrade.Trial):
		if s.recheckIn(s.busyPeriod()); ours {
			s.note(installing, "release %s is being tried", status.Version)
		} else if wanted {
			s.note(waiting, "release %s waits for the trial of another", target.Version)
		}
	case asked != "" && asked == target.Version && status.Phase == upgrade.Idle:
		s.rememberCancel(ctx)
	case asked != "" && (asked != target.Version || asked != status.Version || !ours):
		s.forgetRequest(ctx)
	case asked != "" && status.Phase == upgrade.Refused:
		s.rememberRefusal(ctx, status.Reason)
	case asked != "" && status.Phase == upgrade.Paused:
		s.note(left, "someone has paused the upgrade to release %s; %s", asked, toRetry)
	case asked != "" && canBeWithdrawn(status.Phase):
		s.steer(ctx, target)
	case ours && canBeWithdrawn(status.Phase) && status.Version != target.Version:
		s.withdrawRequest(ctx)
	case wanted && !ours && canBeWithdrawn(status.Phase):
		s.note(waiting, "release %s waits for someone's upgrade to %s to end", target.Version, status.Version)
		s.recheckIn(min(s.Every, othersPeriod))
	case wanted:
		s.begin(ctx, target)
	}
}

func (s *survey) withdrawRequest(ctx context.Context) {
	s.fix(func() error {
		_, err := upgrader(s.host.Programs.Run).Cancel(ctx)
		return err
	}, "release %s is no longer offered to this node", s.upgrade.Version)
}

func (s *survey) request(target channel.Offer, attempt int) upgrade.Request {
	return upgrade.Request{
		Version: target.Version, URL: s.relay.url(target, attempt), SHA256: target.File.SHA256, By: name, StageOnly: true,
		AllowStop: s.AllowStop, AllowMetered: s.mayIgnoreMeter(target), Retry: s.decision.retryToken(target.Version),
	}
}

func (s *survey) send(ctx context.Context, request upgrade.Request) error {
	if _, err := upgrader(s.host.Programs.Run).Start(ctx, request); err != nil {
		return err
	}
	return store.WriteJSON(s.host, sentFile, request)
}

func (s *survey) begin(ctx context.Context, target channel.Offer) {
	s.releaseIsNext = true
	if blocker := cmp.Or(s.unconfirmed(), s.stillStarting(ctx)); blocker != "" {
		s.note(waiting, "release %s is %s", target.Version, blocker)
		return
	}
	request := s.request(target, s.decision.Attempt+1)
	s.serve(ctx, target, request.AllowMetered)
	s.note(installing, "release %s is being downloaded", target.Version)
	s.fix(func() error {
		if err := s.send(ctx, request); err != nil {
			return err
		}
		return s.rememberRequest(ctx, target.Version)
	}, "the channel offers release %s", target.Version)
}

func (s *survey) stillStarting(ctx context.Context) string {
	patience := s.view.Began + bootPatience - nodeclock.Uptime()
	if readiness, err := s.host.Facts.Readiness(ctx); err != nil || readiness.Ready || readiness.Failed || patience <= 0 {
		return ""
	}
	s.recheckIn(patience)
	return "waiting for the device to finish starting"
}

// steer allows the reboot only once the release is staged: a permission from before a long download would be stale.
func (s *survey) steer(ctx context.Context, target channel.Offer) {
	request, phase, blocker := s.request(target, s.decision.Attempt), s.upgrade.Phase, ""
	if isStaged(phase) {
		blocker = s.mayNotDisturb()
		request.StageOnly = blocker != ""
	} else if phase == upgrade.Downloading {
		s.serve(ctx, target, request.AllowMetered)
	}
	if sent, _ := store.ReadJSON[upgrade.Request](ctx, s.host, sentFile); sent != request { // or it is sent again
		s.fix(func() error {
			if !request.StageOnly {
				if same, err := s.confirm(ctx, s.host, s.channel.Serial); !same {
					return err
				}
			}
			return s.send(ctx, request)
		}, "the terms for release %s have changed, in the phase %s", target.Version, phase)
	}
	if blocker != "" {
		s.note(waiting, "release %s is staged, and %s", target.Version, blocker)
		return
	}
	s.recheckIn(s.busyPeriod())
	s.noteProgress(target, phase, s.upgrade.Reason)
}

// noteProgress leaves out what changes often, since each change is reported, and starts an app's install again.
func (s *survey) noteProgress(target channel.Offer, phase upgrade.Phase, reason string) {
	switch failure := s.relay.failure(target); {
	case phase == upgrade.Downloading && failure != "":
		s.note(waiting, "release %s cannot be downloaded: %s", target.Version, failure)
	case phase == upgrade.Held, phase == upgrade.Downloading && strings.HasSuffix(reason, "trying again"):
		s.note(waiting, "release %s is held: %s", target.Version, reason)
	default:
		s.note(installing, "release %s is being installed", target.Version)
	}
}
