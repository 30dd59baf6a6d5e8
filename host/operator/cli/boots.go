package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/operator/control"
)

func (a App) bootsCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "boots", Short: "List recent boots, and why each ended", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			boots, err := control.Boots.Do(cmd.Context(), a.client(), control.None{})
			if err != nil {
				if boots, _ = daemon.RecordedBoots(a.Root); len(boots) == 0 {
					return err
				}
			}
			if asJSON {
				return printJSON(a, boots)
			}
			rows := [][]string{{"BOOT", "ID", "STARTED", "RELEASE", "READY AT", "ENDED"}}
			for i, boot := range boots {
				ready := "-"
				if boot.ReadySeconds > 0 {
					ready = seconds(boot.ReadySeconds)
				}
				rows = append(rows, []string{
					strconv.Itoa(i + 1 - len(boots)), fmt.Sprintf("%.8s", boot.ID), boot.Started.Format(time.RFC3339),
					boot.Release, ready, cmp.Or(boot.Ended, "-"),
				})
			}
			return a.print(table(rows)...)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
