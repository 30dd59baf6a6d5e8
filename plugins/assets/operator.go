package assets

import (
	"context"
	"errors"
	"io"
	"time"

	"keelson.dev/keelson/plugins/internal/clustercmd"
	"keelson.dev/keelson/plugins/internal/jointoken"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

var (
	errNoJoining = errors.New("the assets engine leaves joining and leaving to whoever owns the assets: " +
		"use their tools, or another engine")
	errNoSnapshots = errors.New("the assets engine leaves etcd's snapshots to whoever owns the assets: " +
		"use etcdctl, or another engine")
)

// operator implements [clustercmd.Cluster].
type operator struct{ *node }

func (operator) Members(ctx context.Context, host *sdk.Host) ([]clustercmd.Member, error) {
	return clustercmd.RegisteredMembers(ctx, host)
}

func (o operator) Reset(ctx context.Context, host *sdk.Host, options nodestate.ResetOptions) error {
	change := options.Change()
	if o.etcdDir() == "" {
		change.Note = "the reset left etcd's data alone, since the assets keep none on this node"
	}
	return o.changer.RecordReset(ctx, host, change)
}

func (operator) Invite(context.Context, *sdk.Host, sdk.Role, time.Time) (bootstrap.DropIn, error) {
	return bootstrap.DropIn{}, errNoJoining
}

func (operator) Tokens(context.Context, *sdk.Host) ([]jointoken.Invitation, error) {
	return nil, errNoJoining
}

func (operator) Revoke(context.Context, *sdk.Host, string) error { return errNoJoining }

func (operator) Leave(context.Context, *sdk.Host) error { return errNoJoining }

func (operator) RemoveMember(context.Context, *sdk.Host, string) error { return errNoJoining }

func (operator) Snapshot(context.Context, *sdk.Host) (string, error) { return "", errNoSnapshots }

func (operator) Restore(context.Context, *sdk.Host, io.Reader) error { return errNoSnapshots }
