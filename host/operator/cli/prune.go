package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk/private/errkind"
)

func (a App) pruneCommand() *cobra.Command {
	var deleteData, yes bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "prune [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "List or delete objects that were kept to protect their data",
		Long: `List or delete objects that were kept to protect their data.

When an object is dropped from a component's manifests, or the component is removed,
keelson keeps the object if deleting it could destroy data. This lists those objects,
and the components that no longer exist but have left objects behind.

With --delete-data it deletes the objects kept for COMPONENT, and their data. At a
terminal it asks first. Objects that are still in the manifests are not touched.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.Join(args, "")
			if deleteData && name == "" {
				return errors.New(`name the component whose data to delete: "keelson prune" lists them`)
			}
			left, err := control.Kept.Do(cmd.Context(), a.client(), name)
			switch {
			case err != nil:
				return err
			case len(left) == 0:
				return a.print("nothing was kept")
			case !deleteData || len(left[0].Kept) == 0:
				return a.print(leftoverLines(left)...)
			}
			return a.deleteKept(cmd.Context(), left[0], yes, timeout)
		},
	}
	command.Flags().BoolVar(&deleteData, "delete-data", false,
		"delete the component's kept objects and their data, permanently")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	command.Flags().DurationVar(&timeout, "timeout", defaultTimeout, "stop waiting after this long; 0 means no limit")
	return command
}

func leftoverLines(all []control.Leftovers) []string {
	var lines []string
	for _, left := range all {
		if len(left.Kept) > 0 {
			lines = append(lines, fmt.Sprintf(`%s: kept until "keelson prune %[1]s --delete-data":`, left.Component))
			lines = append(lines, keptLines(left)...)
		}
		if left.Abandoned > 0 {
			const gone = `%s: the component is gone; its objects (%d) stay until "keelson remove %[1]s"`
			lines = append(lines, fmt.Sprintf(gone, left.Component, left.Abandoned))
		}
	}
	return lines
}

func keptLines(left control.Leftovers) []string {
	var lines []string
	for _, kept := range left.Kept {
		lines = append(lines, fmt.Sprintf("  %s: %s", kept.Object, kept.Reason))
	}
	return lines
}

func (a App) deleteKept(ctx context.Context, left control.Leftovers, yes bool, timeout time.Duration) error {
	if err := a.print(append([]string{"to delete, with their data:"}, keptLines(left)...)...); err != nil {
		return err
	}
	if !yes && !a.confirmed() {
		return errors.New("not confirmed; nothing has changed")
	}
	ctx, cancel := withRemovalTimeout(ctx, timeout)
	defer cancel()
	needed, err := control.DeleteKept.Do(ctx, a.client(), left.Component)
	if err != nil {
		return err
	}
	return a.print(append([]string{"pruned " + left.Component}, needed...)...)
}

// withRemovalTimeout limits a deletion that runs only as long as the command does.
func withRemovalTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	unfinished := errkind.Mark(errors.New("the removal is not finished: run this again"), errNotReady)
	return context.WithTimeoutCause(ctx, timeout, unfinished)
}
