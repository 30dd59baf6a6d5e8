package backup

import (
	"context"
	"slices"
)

// prune follows a backup that has succeeded. It deletes nothing from a repository that is damaged.
func (a attempt) prune(ctx context.Context) error {
	if err := a.report(ctx, "restic to check the repository, and to delete old backups"); err != nil {
		return err
	}
	if _, err := a.run(ctx, "check", "--with-cache"); err != nil {
		return err
	}
	doomed := a.before.beyond(a.Keep-1, a.cluster)
	if len(doomed) == 0 {
		return nil
	}
	_, err := a.run(ctx, append([]string{"forget", "--prune"}, doomed...)...)
	return err
}

// beyond returns the IDs of a cluster's snapshots that are not part of its newest whole backups.
// It goes by their numbers, never their dates. Those of another cluster, as from before a reset, all stay.
func (c catalog) beyond(keep int, cluster string) (ids []string) {
	own := slices.DeleteFunc(slices.Clone(c), func(s snapshot) bool { return s.value(clusterTag) != cluster })
	kept := own.backups()
	kept = kept[max(0, len(kept)-keep):]
	for _, s := range own {
		if !slices.ContainsFunc(kept, func(b backup) bool { return b.head.serial() == s.serial() }) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}
