package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/sdk"
)

const defaultTimeout = 15 * time.Minute

func (a App) waitCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use: "wait [COMPONENT]", Short: "Wait until a component, or the device, is ready", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.await(cmd.Context(), timeout, func(device report.Device) (report.Verdict, error) {
				return device.Explain(strings.Join(args, ""))
			})
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", defaultTimeout, "give up after this long, saying why; 0 waits for ever")
	return command
}

// await follows the status until judge finds it ready.
func (a App) await(ctx context.Context, timeout time.Duration, judge func(report.Device) (report.Verdict, error)) error {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	verdict := report.Verdict{Sentence: "keelson has not answered"}
	err := a.follow(ctx, func(device report.Device) (enough bool, err error) {
		verdict, err = judge(device)
		return verdict.Ready || verdict.Never, err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return sdk.Mark(fmt.Errorf("gave up after %s: %s", timeout, verdict.Sentence), errNotReady)
	case err != nil:
		return err
	case verdict.Never:
		return sdk.Mark(errors.New(verdict.Sentence), errNotReady)
	}
	return a.print(verdict.Sentence)
}
