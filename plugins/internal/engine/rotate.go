package engine

import (
	"context"
	"errors"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Rotator is a [Cluster] that can replace its authorities.
type Rotator interface {
	// RotateCA puts a rotation on record, and names the nodes that get the new keys. If one
	// is under way, it goes on with the nodes that are registered now.
	RotateCA(ctx context.Context, host *sdk.Host) (nodes []string, err error)
	// RequireNoRotation refuses while one is under way.
	RequireNoRotation(ctx context.Context, host *sdk.Host) error
}

func (s session) rotateCA(ctx context.Context) error {
	if err := s.parse(0); err != nil {
		return err
	}
	rotator, can := s.cluster.(Rotator)
	if !can {
		return errors.New(`this engine cannot replace its authorities: to be rid of keys that have leaked, ` +
			`back up the workloads, run "keelson reset --yes --factory" on each node, and set up a new site`)
	}
	nodes, err := rotator.RotateCA(ctx, s.host)
	return s.report(err, "The rotation is on record for these nodes: "+strings.Join(nodes, ", ")+".\n"+
		`Take out any that is lost with "keelson cluster remove-member". "keelson why ca-rotation" shows each step.`)
}
