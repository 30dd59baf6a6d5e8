package manifests

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/plugins/manifests/internal/history"
)

func (s *session) list(ctx context.Context) error {
	asJSON := s.flags.Bool("json", false, "")
	if _, err := s.parse(0); err != nil {
		return err
	}
	all, err := readCluster(ctx, s.host)
	if err != nil && !isUnshared(err) {
		s.progress("showing this node's copy, since the cluster cannot be asked: " + err.Error())
	}
	if err != nil || all.Cluster == "" {
		all = readLocal(s.host.Path(localFile))
	}
	apps := []appcall.App{}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.byName)), maps.Keys(all.Apps))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if entry := s.entry(ctx, name, all.Apps[name]); entry.State != "" {
			apps = append(apps, entry)
		}
	}
	if found := readUnfinished(s.host); found != nil {
		apps = append(apps, appcall.App{
			Name: found.App, Version: found.Version, From: "bundle", State: "arriving", By: found.By,
			Message: `is not whole yet; install it again to resume, or run "keelson app cancel"`,
		})
	}
	if *asJSON {
		return json.NewEncoder(s.Stdout).Encode(apps)
	}
	return s.printList(apps)
}

// entry has no state for an app that a release has dropped.
func (s *session) entry(ctx context.Context, name string, record history.Record) appcall.App {
	entry, image := appcall.App{Name: name}, s.byName[name].image
	v := record.Choose(image)
	if image != nil {
		entry.Image = image.String()
	}
	if record.Left != nil {
		entry.Left, entry.LeftFailed = record.Left.String(), record.Failure != ""
	}
	if v == nil {
		if record.Removed && (image != nil || len(record.Components) > 0) {
			entry.State = "removed"
		}
		return entry
	}
	entry.Version, entry.Key, entry.From = v.String(), v.Key, "earlier-image"
	if entry.Settled = v.Is(record.Ready); v.IsBundle() {
		entry.From = "bundle"
	} else if v.Is(image) {
		entry.From = "image"
	}
	if fallback := record.Fallback(v); fallback != nil {
		entry.Fallback = fallback.String()
	}
	rollout, _ := askRollout(ctx, s.host, rolloutOf(v.ID())) // then it is not known to be ready
	switch {
	case rollout.Ready && v.Is(record.Ready):
		entry.State = "ready"
	case rollout.Ready:
		entry.State = "settling"
	case record.Failure != "" && record.Left == nil:
		entry.State = "failed"
	default:
		entry.State, entry.Message = "waiting", cmp.Or(rollout.Failure, rollout.Message)
	}
	if record.Failure != "" {
		entry.Message = explainFailure(record)
	} else if record.Left != nil {
		entry.Message = "was rolled back from " + record.Left.String()
	}
	return entry
}

func (s *session) printList(apps []appcall.App) error {
	var notes strings.Builder
	table := tabwriter.NewWriter(s.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tVERSION\tFROM\tSTATE\tFALLBACK\tIN IMAGE") // Flush reports it
	for _, a := range apps {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
			a.Name, cmp.Or(a.Version, "-"), cmp.Or(a.From, "-"), a.State, cmp.Or(a.Fallback, "-"), cmp.Or(a.Image, "-"))
		if a.Message != "" {
			fmt.Fprintf(&notes, "\n%s: %s", a.Name, a.Message)
		}
	}
	if err := table.Flush(); err != nil || notes.Len() == 0 {
		return err
	}
	return s.printf("%s", notes.String())
}
