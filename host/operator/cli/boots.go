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
		Use:   "boots",
		Args:  cobra.NoArgs,
		Short: "List recent boots, and why each ended",
		Long: `List the last 50 boots, with the release that each ran and why it ended.

This also works when keelson is not running.`,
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

func (a App) blameCommand() *cobra.Command {
	var asSVG bool
	command := &cobra.Command{
		Use:   "blame",
		Args:  cobra.NoArgs,
		Short: "Show how long each component took to get ready in this boot",
		Long: `Show how long each component took to get ready in this boot, as a timeline.

A * marks the critical path: the chain of components that the device's readiness
waited for, one after another. Only speeding up those shortens the boot.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			device, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			if asSVG {
				return a.print(device.Timeline().SVG())
			}
			return a.print(device.Timeline().Text(max(a.screen().width, 80))...)
		},
	}
	command.Flags().BoolVar(&asSVG, "svg", false, "print the timeline as an SVG image")
	return command
}
