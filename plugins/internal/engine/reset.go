package engine

import (
	"context"
	"errors"
	"fmt"
)

// ErrCountedOn refuses the reset of a member that works.
var ErrCountedOn = errors.New(`the cluster counts on this node's vote: run "keelson cluster leave" first`)

// RequireUnneeded is for a member whose own etcd gives no answer, which may be
// for a moment only. Unless forced, its peers must show that they can do without it.
func (o ResetOptions) RequireUnneeded(ctx context.Context, askPeers func() (Quorum, error)) error {
	if o.Force {
		return nil
	}
	q, err := askPeers()
	if err != nil {
		err = fmt.Errorf("a reset needs %w", err)
	} else {
		err = q.CanMissOwn(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; if this node's data is of no more use, add --force", err)
	}
	return nil
}
