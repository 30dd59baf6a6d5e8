package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
)

// searchComponent comes before the node is named, since a replacement must have the name that its volumes are tied to.
func (n node) searchComponent() sdk.Component {
	component := plan.Planner(n.planSearch).Component(recovery.Search)
	component.After = []string{recovery.Blank, "node-address", "node-clock", "node-disk"}
	component.Before = []string{sdk.Identity}
	return component
}

// isBlank is false under an engine that cannot restore a snapshot.
func isBlank(ctx context.Context, host *sdk.Host) (bool, error) {
	blank, err := host.Facts.Output(ctx, recovery.Blank, recovery.OutputBlank)
	return blank == "true", sdk.IgnoreNotFound(err)
}

func (n node) planSearch(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	s, err := readState(ctx, host)
	if s.Restoring != nil {
		return plan.Report(sdk.Ready().WithOutput(recovery.OutputName, s.Restoring.Name).
			WithOutput(recovery.OutputTime, s.Restoring.Time.UTC().Format(time.RFC3339))), nil
	} else if s.Writer != "" || !n.Restore {
		return plan.Done(), nil
	}
	blank, blankErr := isBlank(ctx, host)
	if !blank {
		return plan.Done(), blankErr // a damaged state does not stop a node that has a cluster
	}
	return plan.Fix(func() error { return n.search(ctx, host) }, "this device is blank, and may have a backup"), err
}

// search takes only the repository's own word that it has no backup. Silence could hide a site's only copy.
func (n node) search(ctx context.Context, host *sdk.Host) error {
	r, err := n.open(host)
	var newest backup
	if err == nil {
		newest, err = n.awaitFinalBackup(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("%w; this blank device waits to learn whether it has a backup to restore, "+
			"unless its drop-in sets plugins.backup.restore = false", err)
	}
	head := newest.head
	err = updateState(ctx, host, func(s *state) {
		if s.Writer = rand.Text(); head.ID == "" {
			return
		}
		s.Follows, s.LonghornPending = head.serial(), true
		s.Last = lastBackup{
			Number: s.Follows.Number, Repository: r.name, Began: moment{Time: head.Time}, Changing: head.values(changingTag),
		}
		s.Restoring = &restoring{
			Name: head.Hostname, Time: head.Time, Members: head.count(membersTag), Mounts: head.values(mountTag),
		}
	})
	return errors.Join(err, host.WriteFile(silentFile, nil, 0o600))
}

// awaitFinalBackup returns the newest backup, if there is one, once the device that made it has fallen silent.
func (n node) awaitFinalBackup(ctx context.Context, r repository) (newest backup, _ error) {
	for {
		if err := r.report(ctx, "the repository "+r.name+" to say whether this blank device has a backup"); err != nil {
			return backup{}, err
		}
		all, _, err := r.catalog(ctx)
		latest, _ := all.newest()
		switch name := n.fixedName(); {
		case err != nil:
			return backup{}, err
		case latest.head.ID == newest.head.ID:
			return newest, nil
		case latest.head.ID == "":
			return backup{}, fmt.Errorf("the backups in %s have just vanished", r.name)
		case name != "" && !sameName(name, latest.head.Hostname):
			return backup{}, sdk.Permanent(fmt.Errorf("the repository %s has the backups of node %s, but node.name is %s: "+
				"give each node a repository of its own, as %s in its folder does",
				r.name, latest.head.Hostname, name, namePlaceholder))
		}
		newest = latest
		if err := n.awaitOldBox(ctx, r.host, newest.head, n.Silence); err != nil {
			return backup{}, err
		}
	}
}

// sameName allows for what the node plugin does to make a DNS name.
func sameName(a, b string) bool {
	plain := func(r rune) rune {
		if ('a' <= r && r <= 'z') || ('0' <= r && r <= '9') {
			return r
		}
		return -1
	}
	return strings.Map(plain, strings.ToLower(a)) == strings.Map(plain, strings.ToLower(b))
}
