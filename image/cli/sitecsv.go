package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/site"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// fleetDir is beside the config and not the spreadsheet, so that a copy of that elsewhere gets no new keys.
const fleetDir = "sites"

// fleetFlags are those of "site new" for a spreadsheet.
type fleetFlags struct {
	file, encoding string
	board          boardFlags
}

func (f *fleetFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.file, "csv", "", "make every site in this spreadsheet `FILE`, which has a row for each device")
	flags.StringVar(&f.encoding, "encoding", "",
		"with --csv, the `NAME` of the file's code page if it is not Unicode, such as windows-1252")
	flags.StringVar(&f.board.options.Keelson, "keelson", "",
		"with --csv, the `PATH` of Keelson's source, or of a release's tarball (default: where this program came from)")
	flags.BoolVar(&f.board.options.Offline, "offline", false, "with --csv, "+offlineUsage)
}

func (f *fleetFlags) checkArgs(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case !given("csv") && (given("encoding") || given("keelson") || given("offline")):
		return errors.New("--encoding, --keelson and --offline are for --csv")
	case !given("csv"):
		return cobra.MinimumNArgs(2)(cmd, args)
	case f.file == "" || !given("config"):
		return errors.New("give both --csv FILE and --config BOARD.toml, which the rows are checked against")
	case len(args) > 1 || given("endpoint") || given("engine"):
		return errors.New("with --csv, the file gives the nodes and endpoints, and the board the engine; " +
			"name at most a folder")
	}
	return nil
}

func (f *fleetFlags) run(cmd *cobra.Command, args []string, options site.Options) error {
	f.board.options.Config, f.board.format = options.ConfigFile, string(build.Overlay)
	board, err := f.board.parse("")
	if err != nil {
		return err
	}
	fleet, err := site.ReadFleet(f.file, f.encoding, options)
	if err != nil {
		return err
	}
	return withCache(func(cmd *cobra.Command, c *cache.Cache, args []string) error {
		checker, err := build.NewDropInChecker(cmd.Context(), c, board)
		if err != nil {
			return err
		}
		defer checker.Close()
		dir := append(args, filepath.Join(filepath.Dir(board.Config), fleetDir))[0]
		done, err := fleet.Write(cmd.Context(), dir, checker)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("Sites: %d. Drop-ins: %d new, %d changed, %d unchanged.\n"+
			"They are in %s. They are secret; each goes in %s on its node.\n",
			done.Sites, done.New, done.Changed, done.Unchanged, dir, bootstrap.DropInDir)
		for _, note := range done.Notes {
			text += note + "\n"
		}
		return printf(cmd, "%s", text)
	})(cmd, args)
}
