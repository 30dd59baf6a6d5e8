package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// operator adds to the life cycle's subcommands.
type operator struct{ *membership.Lifecycle }

// RemoveMember also has the cluster forget the node's password, so that its name can be used again.
func (o operator) RemoveMember(ctx context.Context, host *sdk.Host, name string) error {
	if err := o.Lifecycle.RemoveMember(ctx, host, name); err != nil {
		return err
	}
	return host.Kube.Delete(ctx, passwordSecret(name), sdk.DeleteOptions{})
}

// command has the subcommands that only this engine needs.
func (d *driver) command() sdk.Command {
	const usage = "rotate-token | retry-download"
	return sdk.Command{
		Name: engineName, Usage: usage, Summary: "Rotate k3s's server token, or retry a failed download",
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) (err error) {
			var said string
			switch {
			case slices.Equal(call.Args, []string{"retry-download"}):
				said, err = "The download has another attempt.", durable.Remove(host.Path(failureFile))
			case slices.Equal(call.Args, []string{"rotate-token"}):
				said = `The rotation is scheduled; "keelson status" shows it. k3s restarts on each server, and pods go on.`
				if _, err = d.cluster.LocalQuorum(ctx, host); err == nil {
					err = d.update(ctx, host, func(r *joinState) { r.Rotating = true })
				}
			default:
				err = errors.New("usage: keelson k3s " + usage)
			}
			if err == nil {
				_, err = fmt.Fprintln(call.Stdout, said)
			}
			return err
		},
	}
}
