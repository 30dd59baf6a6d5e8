package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"keelson.dev/keelson/image/build/charts"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab/labimages"
)

// The commands here each get one kind of a build's inputs, for use without a build.

func programsCommand() *cobra.Command {
	var options programs.Options
	cmd := &cobra.Command{
		Use:   "programs [NAME...]",
		Short: "Download or compile Kubernetes and other programs, and print a folder of links to them",
		Long: "Get the named programs, or all of them, into the cache, and print a folder of links to them.\n\n" +
			"Names: " + strings.Join(labimages.ProgramNames(), ", "),
		ValidArgs: labimages.ProgramNames(),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, names []string) error {
			if len(names) == 0 {
				names = labimages.ProgramNames()
			}
			store, err := labimages.NewStore(c, options)
			if err != nil {
				return err
			}
			dir, err := store.Folder(cmd.Context(), names...)
			if err != nil {
				return err
			}
			return printf(cmd, "%s\n", dir)
		}),
	}
	addProgramFlags(cmd.Flags(), &options)
	return cmd
}

func addProgramFlags(flags *pflag.FlagSet, options *programs.Options) {
	flags.StringVar(&options.Kubernetes, "kubernetes", "",
		"the Kubernetes `VERSION` (default: "+programs.DefaultKubernetes+")")
	flags.StringVar(&options.Dir, "programs-dir", "",
		"a `DIR` with your own Kubernetes binaries, and any other program to use (default: $KEELSON_PROGRAMS_DIR)")
}

func manifestsCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "manifests [NAME...]",
		Short: "Download the add-ons' upstream manifests, and print their folder",
		Long: `Get every pinned version of the named add-ons' manifests, or of all, into the cache,
and print a folder laid out as NAME/VERSION/FILE.`,
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, names []string) (err error) {
			store := upstream.Store{Cache: c, Source: upstream.Download}
			if store.Lock, err = upstream.Pinned(); err == nil && from != "" {
				store.Source, err = upstream.FromFolder(from)
			}
			if err != nil {
				return err
			}
			if len(names) == 0 {
				names = store.Lock.Names()
			}
			dir, err := store.Folder(cmd.Context(), names...)
			if err != nil {
				return err
			}
			return printf(cmd, "%s\n", dir)
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "take the files from `DIR`, by their checksums, instead of downloading")
	return cmd
}

func chartCommand() *cobra.Command {
	var (
		options charts.Options
		from    programs.Options
		out     string
	)
	cmd := &cobra.Command{
		Use:   "chart NAME CHART",
		Short: "Render a Helm chart as a folder for the manifests plugin",
		Long: `Render CHART, a folder or a .tgz, as the release NAME, so that the device needs no Helm.
For a board that keelson-image builds, name the chart under [build.charts] instead.`,
		Example: "  keelson-image chart broker broker-2.1.0.tgz --values broker.yaml --out manifests",
		Args:    cobra.ExactArgs(2),
		RunE: withCache(func(cmd *cobra.Command, c *cache.Cache, args []string) (err error) {
			if options.Helm, err = programs.Get(cmd.Context(), c, from, programs.Helm); err != nil {
				return err
			}
			options.Name, options.Chart, options.Kubernetes, options.Note = args[0], args[1], from.Version(), c.Note
			return charts.Render(cmd.Context(), options, out)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&out, "out", ".", "make the folder NAME in this `DIR`")
	flags.StringVar(&options.Namespace, "namespace", "", "the release's `NAMESPACE` (default: NAME)")
	flags.StringArrayVar(&options.Values, "values", nil, "a YAML `FILE` of the chart's values; later ones win")
	flags.StringArrayVar(&options.APIVersions, "api-version", nil,
		"a `GROUP/VERSION` that another component brings, for a chart that looks for it (repeatable)")
	flags.StringVar(&options.Component, "component", "", "the `FILE` that becomes the folder's component.toml")
	addProgramFlags(flags, &from)
	return cmd
}
