package channel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/upgrade"
)

const usage = "[--json] | poll | retry"

func (n node) command() sdk.Command {
	return sdk.Command{
		Name: name, Usage: usage,
		Summary: "Show what the channel offers this site, poll it now, or try again what has failed or was cancelled",
		Run:     n.run,
	}
}

func (n node) run(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	action := strings.Join(call.Args, " ")
	switch {
	case !slices.Contains([]string{"", "--json", "poll", "retry"}, action):
		return fmt.Errorf("usage: keelson channel %s", usage)
	case (action == "poll" || action == "retry") && !n.polls():
		return errors.New("this needs a control-plane node that has plugins.channel.url or stick_label")
	case action == "poll":
		if err := errors.Join(n.mountStick(ctx, host), n.poll(ctx, host)); err != nil {
			return err
		}
	}
	s, err := n.survey(ctx, host)
	if err != nil {
		return err
	}
	switch action {
	case "--json":
		return json.NewEncoder(call.Stdout).Encode(s.conclude())
	case "retry":
		return s.retry(ctx, call.Stdout)
	}
	if _, err = io.WriteString(call.Stdout, s.conclude().String()); err == nil && action == "poll" && !s.view.Usable {
		return errors.New("the poll has found no channel that can be used")
	}
	return err
}

func (r result) String() string {
	lines := []string{"channel: " + r.Channel}
	if r.Serial > 0 {
		lines[0] += fmt.Sprint(", at serial ", r.Serial)
	}
	if r.Site != "" {
		lines = append(lines, fmt.Sprintf("site: %s, whose turn comes at %d%%", r.Site, r.Percentile))
	}
	if r.DecidedBy != "" {
		lines = append(lines, "decided by: node "+r.DecidedBy)
	}
	lines = append(lines, "wanted: "+strings.Join(append([]string{"release " + r.Wanted}, r.WantedApps...), ", "))
	for _, found := range r.Findings {
		lines = append(lines, fmt.Sprintf("%s: %s", found.Outcome, found.Reason))
	}
	if len(r.Findings) == 0 {
		lines = append(lines, "current: nothing to install")
	}
	for _, warning := range r.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return strings.Join(lines, "\n") + "\n"
}

// retry leaves alone what a person has rolled back, which has commands of its own.
func (s *survey) retry(ctx context.Context, out io.Writer) error {
	if other := s.decision.Node; s.inCluster() && other != s.self.Name {
		return fmt.Errorf("node %q decides for the site; run it there", other)
	}
	paused := s.upgrade.Phase == upgrade.Paused || (s.rollout != nil && s.rollout.Spec.Paused)
	err := s.decide(ctx, func(d *decision) {
		retries := map[string]int{}
		maps.Copy(retries, d.Retries)
		for _, version := range s.result.passedOver {
			retries[version] = d.Retries[version] + 1
		}
		if d.Retries, d.Refused, d.Cancelled = retries, nil, nil; paused {
			d.Asked = ""
		}
	})
	if err = errors.Join(err, os.RemoveAll(s.host.Path(answersFile))); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "what has failed, was refused or was cancelled is tried again; for an app that has "+
		`gone back, run "keelson app retry NAME"`)
	return err
}

// remove withdraws what the plugin has asked for, which would otherwise wait for the relay for ever.
func (n node) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	s := &survey{node: n, host: host}
	if err := s.read(ctx); err != nil || removal.DryRun {
		return sdk.Ready(), err
	}
	var errs []error
	if s.decision.Asked != "" && (!s.inCluster() || s.decision.Node == s.self.Name) {
		errs = append(errs, s.decide(ctx, func(d *decision) { d.Asked, d.Blind = "", true }))
	}
	if s.rollout != nil && s.decision.Node == s.self.Name {
		errs = append(errs, s.rollout.delete(ctx, host))
	}
	if s.upgrade.By == name && canBeWithdrawn(s.upgrade.Phase) {
		s.withdrawRequest(ctx)
		errs = append(errs, s.step.Do())
	}
	if _, published := standingOf(s.own); published {
		errs = append(errs, kubeobject.Annotate(ctx, host, s.self.Name, standingAnnotation, ""))
	}
	return sdk.Ready(), errors.Join(errs...)
}
