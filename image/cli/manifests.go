package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/image/internal/cache"
)

func manifestsCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "manifests [NAME...]",
		Short: "Get the pinned upstream manifests and print their folder",
		Long: "Get every pinned version of the named add-ons' manifests, or of all, into the cache,\n" +
			"and print a folder laid out as NAME/VERSION/FILE.",
		RunE: func(cmd *cobra.Command, names []string) error {
			store, err := manifestStore(cmd, from)
			if err != nil {
				return err
			}
			if len(names) == 0 {
				names = store.Lock.Names()
			}
			dir, err := store.Folder(cmd.Context(), names...)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "take the files from `DIR`, by their checksums, instead of downloading")
	return cmd
}

func manifestStore(cmd *cobra.Command, from string) (store upstream.Store, err error) {
	if store.Lock, err = upstream.Pinned(); err != nil {
		return store, err
	}
	if store.Cache, err = cache.Default(cmd.ErrOrStderr()); err != nil {
		return store, err
	}
	store.Source = upstream.Download
	if from != "" {
		store.Source, err = upstream.FromFolder(from)
	}
	return store, err
}
