package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/doctor"
	"keelson.dev/keelson/image/build/rootimage"
)

func checkCommand() *cobra.Command {
	var c rootimage.FolderCheck
	var output doctor.Output
	cmd := &cobra.Command{
		Use:   "check ROOTFS",
		Short: "Report what your own root lacks for a board's config",
		Long: `Ask the board's plugins what they need, and report what the root in the folder ROOTFS lacks, each with its
fix. The exit code is 3 if anything is lacking. A root that contains a site's keys is refused.`,
		Args:    cobra.ExactArgs(1),
		Example: "  keelson-image check build/rootfs --config board.toml --kernel-config linux/.config --persistent /var",
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := c.Run(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if passed, err := output.Write(cmd.OutOrStdout(), report); passed || err != nil {
				return err
			}
			return exitCodeError(doctor.ExitLacking)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.ConfigFile, "config", "", "the board's config `FILE` (default: the root's own config)")
	flags.StringVar(&c.PluginDir, "plugin-dir", "",
		"ask the plugins in this `DIR` (default: the root's, else those beside this program)")
	flags.StringVar(&c.Target.Init, "init", "", "the init `SYSTEM`: systemd or openrc (default: the root's)")
	flags.StringArrayVar(&c.Target.Persistent, "persistent", nil,
		"a `PATH` that the device mounts writable without fstab saying so")
	output.AddFlags(flags, &c.Target)
	return cmd
}
