package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build"
)

func pullCommand() *cobra.Command {
	var (
		flags   = boardFlags{format: string(build.Overlay)}
		configs []string
		out     string
	)
	cmd := &cobra.Command{
		Use:   "pull --config BOARD.toml [--config ...] --out DIR",
		Short: "Fill a folder with the container images that boards need",
		Long: "Ask the boards' plugins for their images, and save each from its registry as an archive\n" +
			"that build.images.archives reads. What the folder has already is not fetched again.",
		Example: "  keelson-image pull --config vm-host.toml --config witness.toml --out images",
		Args:    withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if out == "" {
				return errors.New("--out needs a folder")
			}
			var failures error
			for _, flags.options.Config = range configs {
				c, options, err := flags.open(cmd, "")
				if err != nil {
					return err
				}
				if err := build.Pull(cmd.Context(), c, options, out); err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", options.Config, err))
				}
				if cmd.Context().Err() != nil {
					break
				}
			}
			return failures
		},
	}
	cmd.Flags().StringArrayVar(&configs, "config", nil, "a board's config `FILE`; may be repeated")
	cmd.Flags().StringVar(&out, "out", "", "the `DIR` to fill")
	flags.declareTarget(cmd)
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("config"), cmd.MarkFlagRequired("out")))
	return cmd
}
