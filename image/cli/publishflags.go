package cli

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/build/releases"
	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/publish"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// maxLifetimeDays is ten years, which is as good as never.
const maxLifetimeDays = 3650

// publishFlags are those of the subcommands of publish, each of which has some.
type publishFlags struct {
	to, name string
	keyFiles []string
	dropKeys bool
	days     int
	audience publish.Audience
	reports  fleet.Source
	force    bool

	// cohorts is the audience, once the command runs.
	cohorts []channel.Cohort
}

func (f *publishFlags) addLocation(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.to, "to", "", "the `LOCATION` of the channel")
	cmd.Flags().StringVar(&f.name, "channel", channel.DefaultName, "the channel's `NAME`")
	require(cmd, "to")
}

func (f *publishFlags) addAudience(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.audience.Percent, "percent", "",
		"offer it to `N` percent of the sites, or of those with the labels")
	flags.StringSliceVar(&f.audience.Labels, "label", nil,
		"offer it to the sites with the label `KEY=VALUE`; repeat it for those that have several")
	flags.StringSliceVar(&f.audience.Sites, "site", nil, "offer it to the site `NAME` too (repeatable)")
}

func (f *publishFlags) addGate(cmd *cobra.Command) {
	addSourceFlags(cmd, &f.reports)
	cmd.Flags().BoolVar(&f.force, "force", false, "let it reach more sites whatever the reports say, or without any")
}

// command completes one that changes the channel, and prints the result.
func (f *publishFlags) command(
	cmd *cobra.Command, change func(context.Context, publish.Publisher, []string) (channel.Channel, error),
) *cobra.Command {
	f.addLocation(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.keyFiles, "key", nil,
		"a private key's `FILE`; repeat it for devices that trust different keys")
	flags.BoolVar(&f.dropKeys, "drop-keys", false, "do without the keys that have signed the channel and are not given")
	flags.IntVar(&f.days, "expire-days", 0, "let the channel expire after `N` days; by default as before, and at first 30")
	require(cmd, "key")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		publisher, err := f.publisher(cmd)
		if err != nil {
			return err
		}
		changed, err := change(cmd.Context(), publisher, args)
		if err != nil {
			return err
		}
		return publish.List(changed, publisher.Location).Print(cmd.OutOrStdout(), time.Now())
	}
	return cmd
}

// versionCommand completes one whose argument is a version in the channel.
func (f *publishFlags) versionCommand(
	cmd *cobra.Command, change func(publish.Publisher, context.Context, publish.Selector) (channel.Channel, error),
) *cobra.Command {
	var which publish.Selector
	cmd.Args = withUsage(cobra.ExactArgs(1))
	cmd.Flags().StringVar(&which.App, "app", "", "the version is that of the app `NAME`, and not of a release")
	cmd.Flags().StringVar(&which.Board, "board", "", "only the file for the board `NAME`")
	cmd.Flags().StringVar(&which.Arch, "arch", "", "only the file for the architecture `ARCH`")
	return f.command(cmd, func(ctx context.Context, p publish.Publisher, args []string) (channel.Channel, error) {
		which.Version = args[0]
		return change(p, ctx, which)
	})
}

func (f *publishFlags) publisher(cmd *cobra.Command) (p publish.Publisher, err error) {
	if cmd.Flags().Changed("expire-days") && (f.days < 1 || f.days > maxLifetimeDays) {
		return p, fmt.Errorf("--expire-days must be from 1 to %d", maxLifetimeDays)
	}
	// A script's unset variable must not mean all of the sites that have the labels.
	if cmd.Flags().Changed("percent") && f.audience.Percent == "" {
		return p, errors.New("--percent is empty; give a number from 1 to 100")
	}
	if cmd.Flags().Changed("label") && len(f.audience.Labels) == 0 {
		return p, errors.New("--label is empty; give KEY=VALUE")
	}
	p = publish.Publisher{
		Name: f.name, DropKeys: f.dropKeys, Lifetime: time.Duration(f.days) * 24 * time.Hour,
		Gate: publish.Gate{Force: f.force}, Now: time.Now, Note: func(text string) { cmd.PrintErrln(text) },
	}
	if f.reports.URL != "" {
		p.Gate.Status = f.reports.Status
	}
	if p.Location, err = f.location(); err != nil {
		return p, err
	}
	if f.cohorts, err = f.audience.Cohorts(); err != nil {
		return p, err
	}
	p.Keys, err = releases.ReadKeys(f.keyFiles)
	return p, err
}

func (f *publishFlags) location() (channel.Location, error) {
	location, err := channel.ParseLocation(f.to)
	if err != nil {
		return location, fmt.Errorf("--to %w", err)
	}
	return location, nil
}

func (f *publishFlags) list(ctx context.Context) (listing publish.Listing, _ error) {
	location, err := f.location()
	if err != nil {
		return listing, err
	}
	if _, err := f.audience.Cohorts(); err != nil {
		return listing, err
	}
	var keys []ed25519.PublicKey
	for _, file := range f.keyFiles {
		key, err := artifact.ReadPublicKey(file)
		if err != nil {
			return listing, err
		}
		keys = append(keys, key)
	}
	found, err := publish.Read(ctx, location, f.name, keys)
	if err != nil {
		return listing, err
	}
	listing = publish.List(found, location)
	listing.Sites = map[string]int{}
	for _, name := range f.audience.Sites {
		name = strings.TrimSpace(name)
		listing.Sites[name] = channel.Site{Name: name}.Percentile()
	}
	return listing, nil
}
