package manifests

import (
	"context"
	"fmt"

	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk/private/retry"
)

// change edits the record of the app that the arguments name, and returns the version that is then to run.
func (s *session) change(
	ctx context.Context, edit func(name string, record *history.Record, image *history.Version) error,
) (name string, chosen *history.Version, err error) {
	if name, err = s.parse(1); err != nil {
		return "", nil, err
	}
	if err := s.mayChange(ctx, s.host); err != nil {
		return "", nil, err
	}
	image := s.byName[name].image
	err = updateRecord(ctx, s.host, name, func(record *history.Record) (bool, error) {
		if record.Choose(image) == nil && !record.Removed {
			return false, fmt.Errorf(`there is no app %s; see "keelson app list"`, name)
		}
		if err := edit(name, record, image); err != nil {
			return false, err
		}
		if chosen = record.Choose(image); chosen != nil && !chosen.Is(image) && !s.has(chosen) {
			return false, fmt.Errorf("this node has never had %s %s; use a control-plane node that has", name, chosen)
		}
		return true, nil
	})
	return name, chosen, err
}

func (s *session) rollBack(ctx context.Context) error {
	name, v, err := s.change(ctx, func(name string, record *history.Record, image *history.Version) error {
		switch running := record.Choose(image); {
		case running == nil:
			return fmt.Errorf("%s was removed; install its bundle again", name)
		case record.Fallback(running) == nil && running.Irreversible:
			return fmt.Errorf("%s %s says that it cannot be rolled back; ship a newer version", name, running)
		case record.Fallback(running) == nil:
			return fmt.Errorf("%s %s has no earlier version to go back to; install one with --allow-downgrade", name, running)
		}
		record.RollBack(image, "")
		return nil
	})
	if err != nil {
		return err
	}
	return s.await(ctx, name, v)
}

// retry undoes a rollback, or brings the OS image's version back after a removal.
func (s *session) retry(ctx context.Context) error {
	name, v, err := s.change(ctx, func(name string, record *history.Record, image *history.Version) error {
		switch {
		case record.Removed && image != nil:
			record.Install(image, image)
		case record.Removed:
			return fmt.Errorf("%s was removed; install its bundle again", name)
		case record.Left != nil:
			record.Install(record.Left, image)
		default:
			return fmt.Errorf("%s has not been rolled back, so there is nothing to try again", name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.await(ctx, name, v)
}

func (s *session) remove(ctx context.Context) error {
	name, _, err := s.change(ctx, func(name string, record *history.Record, image *history.Version) error {
		switch neededBy := s.byName[name].neededBy; {
		case record.Removed:
			return nil
		case neededBy != "":
			return fmt.Errorf("%s cannot be removed, since %s needs it", name, neededBy)
		case !record.Installed.IsBundle() && !record.Standalone:
			return fmt.Errorf(`%s came with the OS image, and in no bundle; use "keelson remove %[1]s"`, name)
		}
		record.Remove(image)
		return nil
	})
	for err == nil {
		var cluster records
		if cluster, err = readCluster(ctx, s.host); err == nil && len(cluster.Apps[name].Components) == 0 {
			return s.printf(`%s is removed; "keelson prune" lists what was kept for its data`, name)
		} else if err == nil && !cluster.Apps[name].Removed {
			return fmt.Errorf(`%s was changed meanwhile; see "keelson app list"`, name)
		} else if err == nil {
			s.waitingFor(fmt.Sprintf(`its objects to be deleted; "keelson why %s" says more`, name), "")
			err = retry.Sleep(ctx, watchPeriod)
		}
	}
	return err
}
