package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
)

func programsCommand() *cobra.Command {
	var opts programs.Options
	cmd := &cobra.Command{
		Use:       "programs [NAME...]",
		Short:     "Get outside programs and print a folder of links to them",
		Long:      "Get the named programs, or all of them, into the cache, and print a folder of links to them.\n\nNames: " + strings.Join(programs.Names(), ", "),
		ValidArgs: programs.Names(),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				names = programs.Names()
			}
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			store, err := programs.NewStore(c, opts)
			if err != nil {
				return err
			}
			dir, err := store.Folder(cmd.Context(), names...)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			return err
		},
	}
	addProgramFlags(cmd.Flags(), &opts)
	return cmd
}

func addProgramFlags(flags *pflag.FlagSet, opts *programs.Options) {
	flags.StringVar(&opts.Kubernetes, "kubernetes", "", "Kubernetes `VERSION` (default "+programs.DefaultKubernetes+")")
	flags.StringVar(&opts.Dir, "programs-dir", "", "`DIR` with your own Kubernetes binaries, and any other program to use as it is (default $KEELSON_PROGRAMS_DIR)")
}
