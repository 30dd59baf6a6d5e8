package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// installOutput has the appRequest that is to be carried out now, if there is one.
	installOutput = "install"
	// answersFile has each answer of this boot that was not an install, under the key of its request.
	answersFile = runDir + "/answers.json"
	// smallBundle may cross a metered link, as a change of one value does. It is about a day's polls.
	smallBundle = 1 << 20
	// installLimit only ends an install that hangs: a transfer gives up by itself when nothing comes.
	installLimit = 7 * 24 * time.Hour
)

type appRequest struct {
	appcall.Request
	Offer channel.Offer `json:"-"`
	// Serial is that of the channel. Key changes with whatever may change the answer.
	Serial int64  `json:"serial"`
	Key    string `json:"key"`
}

type answers = map[string]appcall.Answer

// appsComponent carries out what the main component's output asks for. When that changes, as with a halt or the end
// of the window, the host ends the Apply, and with it the install. What has arrived is kept for the next.
func (n node) appsComponent() sdk.Component {
	return sdk.Component{
		Name: appsName, Needs: []string{name}, BestEffort: true, Stall: installLimit, Ceiling: installLimit,
		Apply: n.installApp,
	}
}

func (n node) installApp(ctx context.Context, host *sdk.Host) error {
	text, err := host.Facts.Output(ctx, name, installOutput)
	if err != nil {
		return sdk.IgnoreNotFound(err)
	}
	var request appRequest
	if err := json.Unmarshal([]byte(text), &request); err != nil {
		return err
	}
	if same, err := n.confirm(ctx, host, request.Serial); !same {
		return cmp.Or(err, errors.New("the channel has just changed, or cannot be read"))
	}
	_ = host.Progress.Report(ctx, request.Name+" "+request.Version+" to arrive", "") // it is only for show
	answer, err := appcall.Install(ctx, host, request.Request)
	if err != nil {
		return fmt.Errorf(`install %s %s: %w; see "keelson channel"`, request.Name, request.Version, err)
	} else if answer == (appcall.Answer{}) {
		return nil
	}
	known, _ := store.ReadJSON[answers](ctx, host, answersFile) // or it asks again
	if known == nil {
		known = answers{}
	}
	known[request.Key] = answer
	return store.WriteJSON(host, answersFile, known)
}

func (s *survey) bundles(from channel.Channel) []channel.Offer {
	return from.Bundles(s.site(), s.standing.Release.Board, s.standing.Release.Arch)
}

func (s *survey) installApps(ctx context.Context, decides bool) {
	var offers []channel.Offer
	if decides {
		offers = s.bundles(withoutHalts(s.channel))
	}
	if unfinished, _ := store.Exists(s.host, appcall.UnfinishedFile); len(offers) == 0 && !unfinished {
		return
	}
	apps, listErr := appcall.List(ctx, s.host)
	known, err := store.ReadJSON[answers](ctx, s.host, answersFile)
	if err = errors.Join(listErr, err); err != nil {
		s.note(waiting, "the channel's apps need a key in build.app_keys, and [plugins.manifests]: %v", err)
		s.recheckIn(min(s.Every, othersPeriod))
		return
	}
	releaseGoesFirst := s.onTrial || s.releaseIsNext || s.result.has(installing)
	var due []appRequest
	for _, newest := range offers {
		app := findApp(apps, func(app appcall.App) bool { return app.Name == newest.App && app.State != "arriving" })
		if isNewer(newest, app) {
			s.noteIfHalted(newest)
		}
		if request, found := s.chooseBundle(newest.App, app, known); found {
			due = append(due, request)
		}
	}
	arriving := findApp(apps, func(app appcall.App) bool { return app.State == "arriving" })
	s.startInstall(ctx, due, arriving, releaseGoesFirst)
}

func findApp(apps []appcall.App, match func(appcall.App) bool) appcall.App {
	if at := slices.IndexFunc(apps, match); at >= 0 {
		return apps[at]
	}
	return appcall.App{}
}

// isNewer leaves versions that have no order to the install.
func isNewer(offer channel.Offer, app appcall.App) bool {
	order, _ := upgrade.Release{Version: offer.Version}.Compare(upgrade.Release{Version: app.Version})
	return app.Version == "" || (app.Version != offer.Version && order >= 0)
}

// chooseBundle turns to an earlier version after a refusal, since that may be what the later one was built on.
func (s *survey) chooseBundle(appName string, app appcall.App, known answers) (_ appRequest, found bool) {
	rest := s.channel
	rest.Offers = slices.Clone(rest.Offers)
	for first := true; ; first = false {
		offers := s.bundles(rest)
		at := slices.IndexFunc(offers, func(o channel.Offer) bool { return o.App == appName })
		if at < 0 {
			return appRequest{}, false
		}
		offer := offers[at]
		if first {
			s.result.WantedApps = append(s.result.WantedApps, appName+"="+offer.Version)
		}
		key := sdk.Fingerprint(fmt.Append(nil, s.channel.Serial, offer.File, app.Version))[:16]
		if refusal := known[key].Refused; refusal != "" && isNewer(offer, app) {
			s.note(failed, "%s was refused: %s; %s", describe(offer), refusal, toRetry)
			rest.Offers = slices.DeleteFunc(rest.Offers, func(o channel.Offer) bool { return o.File == offer.File })
			continue
		}
		request := appcall.Request{URL: s.relay.url(offer, 0), Name: appName, Version: offer.Version, By: name}
		return appRequest{request, offer, s.channel.Serial, key}, s.isDue(offer, app, known[key].Passed)
	}
}

// isDue notes what has become of a bundle that is not to be installed.
func (s *survey) isDue(offer channel.Offer, app appcall.App, passed string) bool {
	switch runs := app.Version == offer.Version; {
	case runs && app.State == "failed", app.Left == offer.Version && app.LeftFailed:
		s.note(failed, "%s %s", app.Name, app.Message)
	case runs && !app.Settled:
		s.note(installing, "%s is on probation", describe(offer))
	case !isNewer(offer, app):
	case app.Left == offer.Version:
		s.note(left, `someone has rolled back or removed %s, so the site waits for a later version`, describe(offer))
	case passed != "":
		s.note(left, "%s", passed)
	default:
		return true
	}
	return false
}

// startInstall finishes the bundle that has begun to arrive before any other, since a node keeps only one.
func (s *survey) startInstall(ctx context.Context, due []appRequest, arriving appcall.App, releaseGoesFirst bool) {
	begun := slices.IndexFunc(due, func(r appRequest) bool {
		return r.Name == arriving.Name && r.Version == arriving.Version
	})
	if begun > 0 {
		due[0], due[begun] = due[begun], due[0]
	} else if begun < 0 && arriving.By == name {
		s.fix(func() error { return appcall.Cancel(ctx, s.host) }, "%s %s is no longer due", arriving.Name, arriving.Version)
	}
	for _, request := range due {
		offer, blocker := request.Offer, s.mayNotDisturb()
		switch {
		case blocker != "":
		case releaseGoesFirst:
			s.note(installing, "%s follows the release", describe(offer))
			continue
		case arriving.Name != "" && arriving.By != name:
			blocker = fmt.Sprintf(`waiting for someone's install of %s to end, or for "keelson app cancel"`, arriving.Name)
		case offer.File.Size > smallBundle && !s.mayIgnoreMeter(offer) && isMetered(ctx, s.host):
			blocker = "waiting, since " + errMetered.Error()
		case s.install == nil:
			s.install = &request
			s.serve(ctx, offer, false)
		}
		if failure := s.relay.failure(offer); blocker == "" && failure != "" {
			s.result.warn("%s cannot be downloaded: %s", describe(offer), failure)
			blocker = "waiting for its file"
		}
		if blocker != "" {
			s.note(waiting, "%s is %s", describe(offer), blocker)
		} else {
			s.note(installing, "%s is being installed", describe(offer))
		}
	}
}
