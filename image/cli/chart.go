package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/charts"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
)

func chartCommand() *cobra.Command {
	var opts charts.Options
	var from programs.Options
	var out string
	cmd := &cobra.Command{
		Use: "chart NAME CHART", Short: "Render a Helm chart as a folder for the manifests plugin", Args: cobra.ExactArgs(2),
		Example: "  keelson-image chart broker broker-2.1.0.tgz --values broker.yaml --out manifests",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := cache.Default(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			store, err := programs.NewStore(c, from)
			if err != nil {
				return err
			}
			paths, err := store.Get(cmd.Context(), programs.Helm)
			if err != nil {
				return err
			}
			opts.Helm, opts.Name, opts.Chart, opts.Note = paths[programs.Helm], args[0], args[1], c.Note
			opts.Kubernetes = strings.TrimPrefix(cmp.Or(from.Kubernetes, programs.DefaultKubernetes), "v")
			return charts.Render(cmd.Context(), opts, out)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&out, "out", ".", "make the folder NAME in this `DIR`")
	flags.StringVar(&opts.Namespace, "namespace", "", "the release's `NAMESPACE` (default NAME)")
	flags.StringArrayVar(&opts.Values, "values", nil, "a YAML `FILE` of the chart's values; later ones win")
	flags.StringArrayVar(&opts.APIVersions, "api-version", nil, "a `GROUP/VERSION` that another component brings")
	flags.StringVar(&opts.Component, "component", "", "this `FILE` becomes the folder's component.toml")
	addProgramFlags(flags, &from)
	return cmd
}
