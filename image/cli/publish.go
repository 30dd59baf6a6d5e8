package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/publish"
	"keelson.dev/keelson/sdk/private/channel"
)

func publishCommand() *cobra.Command {
	return group("publish", "Say which releases and bundles go to which sites",
		`Keep a signed channel, which devices with [plugins.channel] follow. LOCATION is one of:

  a folder, which any web server or a USB stick can serve
  s3:https://HOST/BUCKET/PREFIX, with $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY
  oci://HOST/REPOSITORY, with what docker login has stored`,
		publishAddCommand(), publishWidenCommand(), publishHaltCommand(), publishResumeCommand(),
		publishRemoveCommand(), publishRefreshCommand(), publishShowCommand())
}

func publishAddCommand() *cobra.Command {
	var flags publishFlags
	cmd := flags.command(&cobra.Command{
		Use:   "add FILE... --to LOCATION --key FILE",
		Short: "Upload releases and bundles, and offer them to their first sites",
		Long: `Upload each FILE, and offer it to the sites that you name. If you name none, it waits for publish widen.
The first add creates the channel.`,
		Example: "  keelson-image publish add gateway-2.0.keelson --to /srv/www/fleet --key release.key --percent 5",
		Args:    withUsage(cobra.MinimumNArgs(1)),
	}, func(ctx context.Context, p publish.Publisher, files []string) (channel.Channel, error) {
		return p.Add(ctx, files, flags.cohorts)
	})
	flags.addAudience(cmd)
	flags.addGate(cmd)
	return cmd
}

func publishWidenCommand() *cobra.Command {
	var flags publishFlags
	cmd := flags.versionCommand(&cobra.Command{
		Use:   "widen VERSION --to LOCATION --key FILE",
		Short: "Offer a version to more sites, if it does well at those that have it",
		Long: `Offer a version to more sites, besides those that it goes to already. This is refused unless the reports show
a site that is ready on it, and none that has failed with it or fallen silent.`,
		Example: "  keelson-image publish widen 2.0 --percent 50 --to /srv/www/fleet --key release.key --prometheus URL",
	}, func(p publish.Publisher, ctx context.Context, which publish.Selector) (channel.Channel, error) {
		return p.Widen(ctx, which, flags.cohorts)
	})
	flags.addAudience(cmd)
	flags.addGate(cmd)
	cmd.MarkFlagsOneRequired("percent", "label", "site")
	return cmd
}

func publishHaltCommand() *cobra.Command {
	return new(publishFlags).versionCommand(&cobra.Command{
		Use:   "halt VERSION --to LOCATION --key FILE",
		Short: "Keep a version from the sites that do not have it yet",
		Long:  "Stop offering a version. Devices learn of it at their next poll, and those that run the version keep it.",
	}, publish.Publisher.Halt)
}

func publishResumeCommand() *cobra.Command {
	var flags publishFlags
	cmd := flags.versionCommand(&cobra.Command{
		Use:   "resume VERSION --to LOCATION --key FILE",
		Short: "Offer a halted version again",
		Long:  "Offer a halted version to the same sites as before, unless the reports show that it is failing at one.",
	}, publish.Publisher.Resume)
	flags.addGate(cmd)
	return cmd
}

func publishRemoveCommand() *cobra.Command {
	return new(publishFlags).versionCommand(&cobra.Command{
		Use:   "remove VERSION --to LOCATION --key FILE",
		Short: "Take a version out of the channel, and delete its files",
		Long: `Remove a version that no site needs any more. Keep one that a site which has been off must install on its way
to the latest. A registry deletes the files in its own garbage collection.`,
	}, publish.Publisher.Remove)
}

func publishRefreshCommand() *cobra.Command {
	return new(publishFlags).command(&cobra.Command{
		Use:   "refresh --to LOCATION --key FILE",
		Short: "Sign the channel again, so that it does not expire",
		Long:  "Put off the channel's expiry, as every change does too. Run it every week, or to change the keys.",
		Args:  withUsage(cobra.NoArgs),
	}, func(ctx context.Context, p publish.Publisher, _ []string) (channel.Channel, error) {
		return p.Refresh(ctx)
	})
}

func publishShowCommand() *cobra.Command {
	var (
		flags  publishFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "show --to LOCATION",
		Short: "Print which versions go to which sites",
		Long:  "Print a channel. LOCATION may also be the URL of a public web server, to see what devices see.",
		Args:  withUsage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			listing, err := flags.list(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(listing)
			}
			return listing.Print(cmd.OutOrStdout(), time.Now())
		},
	}
	flags.addLocation(cmd)
	cmd.Flags().StringArrayVar(&flags.keyFiles, "key", nil, "fail unless the public key in `FILE` has signed the channel")
	cmd.Flags().StringSliceVar(&flags.audience.Sites, "site", nil,
		"also print the lowest percentage that includes the site `NAME` (repeatable)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
