package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler"
)

func (a App) removeCommand() *cobra.Command {
	var deleteData, dryRun, yes bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "remove COMPONENT",
		Args:  cobra.ExactArgs(1),
		Short: "Uninstall a component, and the components that need it",
		Long: `Uninstall a component, and before it the components that need it. The name of a
plugin means all its components. "keelson resume" installs them again.

The plan is shown first, and at a terminal you are asked to confirm it. Once begun,
a removal continues until it is done, even after a timeout or a power cut. It is
refused if the node cannot work without the component, and, unless you give
--delete-data, while its volumes or virtual machines exist.

Remove a plugin's components while the plugin is still enabled: enabled = false only
stops managing them. On a control plane, COMPONENT may also be one that no longer
exists, such as a deleted folder of manifests. Its objects are then deleted; run the
command again if that is interrupted.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			request := control.Removal{Name: args[0], DeleteData: deleteData, PlanOnly: true}
			plan, err := control.Remove.Do(cmd.Context(), a.client(), request)
			leftovers := err != nil
			if leftovers {
				if _, none := control.RemoveLeftovers.Do(cmd.Context(), a.client(), request); none != nil {
					return err
				}
				plan = []string{"what " + request.Name + " has left behind"}
			}
			if len(plan) == 0 {
				return a.removeAgain(cmd.Context(), request, dryRun, yes, timeout)
			}
			if err := a.print("to remove, in this order: " + strings.Join(plan, ", ")); err != nil || dryRun {
				return err
			}
			if !yes && !a.confirmed() {
				return errors.New("not confirmed; nothing has changed")
			}
			if request.PlanOnly = false; leftovers {
				return a.removeLeftovers(cmd.Context(), request, timeout)
			}
			if plan, err = control.Remove.Do(cmd.Context(), a.client(), request); err != nil {
				return err
			}
			return a.await(cmd.Context(), timeout, func(device report.Device) (report.Verdict, error) {
				return removalVerdict(device, plan)
			})
		},
	}
	command.Flags().BoolVar(&deleteData, "delete-data", false,
		"also delete volumes, virtual machines and other data, permanently")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show the plan")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	command.Flags().DurationVar(&timeout, "timeout", defaultTimeout, "stop waiting after this long; 0 means no limit")
	return command
}

// removeAgain is for a component that is removed already, and may have left data.
func (a App) removeAgain(ctx context.Context, request control.Removal, dryRun, yes bool, timeout time.Duration) error {
	left, _ := control.Kept.Do(ctx, a.client(), request.Name) // a worker, or a plugin's name, has none
	switch {
	case len(left) == 0:
		return a.print("nothing to remove")
	case dryRun || !request.DeleteData:
		return a.print(leftoverLines(left)...)
	}
	return a.deleteKept(ctx, left[0], yes, timeout)
}

// removeLeftovers deletes the objects of a component that no longer exists. It stops if this command does.
func (a App) removeLeftovers(ctx context.Context, request control.Removal, timeout time.Duration) error {
	ctx, cancel := withRemovalTimeout(ctx, timeout)
	defer cancel()
	kept, err := control.RemoveLeftovers.Do(ctx, a.client(), request)
	if err != nil {
		return err
	}
	return a.print(strings.Join(append([]string{"removed " + request.Name}, kept...), "\n"))
}

// confirmed asks a person, if there is one.
func (a App) confirmed() bool {
	if file, isFile := a.Stdin.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		return true
	}
	_, _ = fmt.Fprint(a.Stderr, "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(a.Stdin).ReadString('\n') // no answer is no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

func removalVerdict(device report.Device, plan []string) (report.Verdict, error) {
	const unfinished = "the removal is not finished, and continues in the background: "
	if device.Fault != "" {
		return report.Verdict{Sentence: unfinished + device.Summary}, nil
	}
	lines := []string{"removed " + strings.Join(plan, ", ")}
	for _, name := range plan {
		i := slices.IndexFunc(device.Components, func(c report.Component) bool {
			return c.Name == name && c.State == scheduler.NotApplicable
		})
		if i < 0 {
			verdict, err := device.Explain(name)
			return report.Verdict{Sentence: unfinished + verdict.Sentence}, err
		}
		if _, kept, found := strings.Cut(device.Components[i].Message, control.KeptAfterRemoval); found {
			lines = append(lines, kept)
		}
	}
	return report.Verdict{Sentence: strings.Join(lines, "; "), Ready: true}, nil
}
