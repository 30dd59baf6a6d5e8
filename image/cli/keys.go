package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func keyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "key NAME",
		Short: "Make a key that signs releases: NAME.key to keep secret, and NAME.pub for build.keys",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			privateFile, publicFile := args[0]+".key", args[0]+artifact.PublicSuffix
			for _, file := range []string{privateFile, publicFile} {
				if _, err := os.Lstat(file); err == nil {
					return fmt.Errorf("%s exists, and devices may depend on it; choose another name", file)
				}
			}
			private, public, err := artifact.NewKey()
			if err != nil {
				return err
			}
			// In this order, so that no image can come to trust a key that was lost.
			if err := durable.WriteFile(privateFile, private, 0o600); err != nil {
				return err
			}
			if err := durable.WriteFile(publicFile, public, 0o644); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s and %s\n", privateFile, publicFile)
			return err
		},
	}
}

func signCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "sign RELEASE --key FILE",
		Short: "Print a signature for a release that has none, or another key's",
		Args:  withUsage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := artifact.ReadPrivateKey(keyFile)
			if err != nil {
				return err
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			start, err := io.ReadAll(io.LimitReader(file, artifact.MaxHead))
			if err := errors.Join(err, file.Close()); err != nil {
				return err
			}
			head, err := artifact.ParseHead(start)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), head.Sign(key))
			return err
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the private key's `FILE`")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return cmd
}
