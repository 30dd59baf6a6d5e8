package channel

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"
	"unicode"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
)

const (
	viewFile = runDir + "/view.json"
	// acceptedKey has the latest channel, so that no older one is taken after a reboot.
	acceptedKey = "accepted"
	// pollInCheck is below the host's limit for a Check. A slower poll is left to Apply.
	pollInCheck = 25 * time.Second
	// pollSlack is how late a Check may come and still count as the one that is to poll.
	pollSlack = time.Minute
)

// view is what the polls of this boot have found. Its times are uptimes.
type view struct {
	// Copy is the latest that was accepted, in this boot or before. Usable means that the last poll has confirmed it.
	Copy   channel.Copy `json:"copy"`
	Usable bool         `json:"usable"`
	// Problem is why the server or the stick was of no use, and has been so since Failing.
	Problem string        `json:"problem,omitempty"`
	Failing time.Duration `json:"failing,omitempty"`
	// Signed is the latest signing time that the server has shown, which it first did at Seen.
	Signed time.Time     `json:"signed"`
	Seen   time.Duration `json:"seen"`
	// Stick is the one that was read.
	Stick stickContent `json:"stick"`
	// Began is the first poll. Phase spreads a fleet's later ones over the time between them.
	Began time.Duration `json:"began"`
	Phase time.Duration `json:"phase"`
}

// differs passes over the numbers in a problem, such as a port, which change with each attempt.
func (v view) differs(other view) bool {
	for _, each := range []*view{&v, &other} {
		each.Problem, each.Failing = strings.Join(strings.FieldsFunc(each.Problem, unicode.IsDigit), ""), 0
	}
	return !reflect.DeepEqual(v, other)
}

// verified is the zero channel if there is none, or if the running release no longer trusts it.
func (n node) verified(host *sdk.Host, signed []byte) channel.Channel {
	keys, _ := channel.TrustedKeys(host.Path) // a poll reports it
	found, _ := channel.Verify(signed, n.Name, keys)
	return found
}

// pollComponent polls in its Check, and is applied only for news. So an idle node neither writes nor logs.
func (n node) pollComponent() sdk.Component {
	return sdk.Component{
		Name: pollName, BestEffort: true, After: []string{sdk.Identity, "network", stickName},
		Apply: n.poll, Check: n.checkForNews,
	}
}

func (n node) checkForNews(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	last, viewErr := store.ReadJSON[view](ctx, host, viewFile)
	stick, err := n.readStick(ctx, host)
	switch err = errors.Join(viewErr, err); {
	case err != nil:
		return sdk.Status{}, err
	case last.Phase == 0:
		return sdk.Drifted("the channel has not been polled in this boot"), nil
	case stick != last.Stick:
		return sdk.Drifted("a stick has come or gone"), nil
	}
	if due, _ := n.schedule(last, nodeclock.Uptime()); due {
		polling, cancel := context.WithTimeout(ctx, pollInCheck)
		defer cancel()
		if next := n.look(polling, host, last, stick); next.differs(last) {
			news := sdk.Fingerprint(next.Copy.Signed, []byte(next.Problem))
			return sdk.Drifted("a poll has found a change (%.8s)", news), nil
		}
	}
	_, wait := n.schedule(last, nodeclock.Uptime())
	// A new value tells the host that the last Apply was work, and no repair.
	return sdk.Ready().WithRecheck(wait).WithOutput("view", sdk.Fingerprint(fmt.Append(nil, last))), nil
}

// schedule goes by the uptime alone, since the process may have slept. After a failure, the waits double.
func (c config) schedule(last view, uptime time.Duration) (due bool, wait time.Duration) {
	into := (uptime + last.Phase) % c.Every
	if failingFor := uptime - last.Failing; !last.Usable && last.Problem != "" && failingFor < c.Every {
		return true, min(c.Every-into, max(failingFor, time.Second))
	}
	return into < pollSlack, c.Every - into
}

// poll returns no error for what is wrong with the channel, which is in the view.
func (n node) poll(ctx context.Context, host *sdk.Host) error {
	n.polling.Lock()
	defer n.polling.Unlock()
	last, viewErr := store.ReadJSON[view](ctx, host, viewFile)
	accepted, stateErr := store.LoadState[channel.Copy](ctx, host, acceptedKey)
	stick, err := n.readStick(ctx, host)
	if err := errors.Join(viewErr, stateErr, err); err != nil {
		return err
	}
	if last.Phase == 0 {
		last.Began, last.Phase = nodeclock.Uptime(), 1+rand.N(24*time.Hour)
	}
	if n.verified(host, last.Copy.Signed).Serial == 0 {
		last.Copy = accepted
	}
	next := n.look(ctx, host, last, stick)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if serial := n.verified(host, next.Copy.Signed).Serial; serial > n.verified(host, accepted.Signed).Serial {
		host.Log.Info("the channel has changed", "serial", serial)
		if err := store.SaveState(ctx, host, acceptedKey, channel.Copy{Signed: next.Copy.Signed}); err != nil {
			return err
		}
	}
	return store.WriteJSON(host, viewFile, next)
}

// look changes nothing. Of the server and the stick, the one with the later serial counts.
func (n node) look(ctx context.Context, host *sdk.Host, last view, stick stickContent) view {
	next := last
	next.Usable, next.Problem, next.Failing, next.Stick = false, "", 0, stick
	keys, err := channel.TrustedKeys(host.Path)
	client, problems := channel.Client{Name: n.Name, Keys: keys}, []error{err}
	if err == nil && n.URL != "" {
		problems = append(problems, n.askServer(ctx, host, client, &next))
	}
	if stick.Problem != "" {
		problems = append(problems, errors.New(stick.Problem))
	} else if err == nil && stick.Folder != "" {
		problems = append(problems, n.askStick(ctx, host, client, &next))
	}
	if err := errors.Join(problems...); err != nil {
		next.Problem, next.Failing = strings.ReplaceAll(err.Error(), "\n", "; "), last.Failing
		if last.Usable || last.Problem == "" {
			next.Failing = nodeclock.Uptime()
		}
	}
	return next
}

func (n node) askServer(ctx context.Context, host *sdk.Host, client channel.Client, v *view) error {
	transport, login, err := n.connection(ctx, host)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	if client.Location, client.Transport = n.location(), login.Transport(transport); client.Location.Kind == channel.Folder {
		client.Location.Path = host.Path(client.Location.Path)
	}
	found, latest, err := client.Poll(ctx, v.Copy)
	if err != nil {
		return err
	}
	if v.Copy = latest; found.Signed.After(v.Signed) {
		v.Signed, v.Seen = found.Signed.UTC(), nodeclock.Uptime()
	}
	err = found.CheckFresh(time.Now(), nodeclock.Uptime()-v.Seen)
	v.Usable = err == nil
	return err
}

func (n node) askStick(ctx context.Context, host *sdk.Host, client channel.Client, v *view) error {
	client.Location = channel.Location{Kind: channel.Folder, Path: host.Path(v.Stick.Folder)}
	found, latest, err := client.Poll(ctx, v.Copy)
	if err != nil {
		return fmt.Errorf("the stick is refused: %w", err)
	}
	if found.Serial > n.verified(host, v.Copy.Signed).Serial { // or the server's copy stays, with its ETag
		v.Copy = latest
	}
	v.Usable = true
	return nil
}

// confirm polls just before a step that cannot be taken back, and says whether the channel is still that one.
func (n node) confirm(ctx context.Context, host *sdk.Host, serial int64) (bool, error) {
	if err := n.poll(ctx, host); err != nil {
		return false, err
	}
	now, err := store.ReadJSON[view](ctx, host, viewFile)
	return now.Usable && n.verified(host, now.Copy.Signed).Serial == serial, err
}
