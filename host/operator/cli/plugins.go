package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func (a App) pluginsCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "plugins",
		Args:  cobra.NoArgs,
		Short: "List the plugins, with their version, checksum, memory use and restarts",
		RunE: func(cmd *cobra.Command, _ []string) error {
			device, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(a, device.Plugins)
			}
			rows := [][]string{{"PLUGIN", "VERSION", "PROTOCOL", "SHA256", "PID", "MEMORY", "RESTARTS", "STATE"}}
			for _, p := range device.Plugins {
				checksum := fmt.Sprintf("%.12s", cmp.Or(p.SHA256, "-"))
				row := []string{p.Name, cmp.Or(p.Version, "-"), "-", checksum, "-", "-", strconv.Itoa(p.Restarts), p.Fault}
				if p.Asleep {
					row[2], row[7] = strconv.Itoa(p.Protocol), "asleep"
				} else if p.Running {
					row[2], row[4], row[5], row[7] = strconv.Itoa(p.Protocol), strconv.Itoa(p.PID), mebibytes(p.Memory), "running"
				}
				rows = append(rows, row)
			}
			return a.print(table(rows)...)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
