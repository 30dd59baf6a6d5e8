package membership

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// RecoveryComponents tell the backup plugin, on a device that has it, whether the node is blank.
func (l *Lifecycle) RecoveryComponents(setup *sdk.Setup) []sdk.Component {
	if !slices.Contains(setup.Installed, recovery.Plugin) {
		return nil
	}
	return []sdk.Component{{Name: recovery.Blank, Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		return sdk.Ready().WithOutput(recovery.OutputBlank, strconv.FormatBool(l.isBlank(ctx, host))), nil
	}}}
}

// isBlank is false if in doubt. The membership component reports what cannot be read.
func (l *Lifecycle) isBlank(ctx context.Context, host *sdk.Host) bool {
	s, stateErr := l.Engine.State(ctx, host)
	idle, idleErr := l.IsIdle(ctx, host)
	return errors.Join(stateErr, s.KindErr, idleErr) == nil && idle && s.Kind == Blank && len(s.Peers) == 0
}

// Export writes a snapshot that is not encrypted.
func (l *Lifecycle) Export(ctx context.Context, host *sdk.Host, to io.Writer) error {
	return l.Snapshots.Export(ctx, host, to)
}

// restoresInstead says whether the node restores what is offered where it would found a cluster. One that waits for
// a site's drop-in does so too, since the drop-in that opens its backups is its site's.
func (l *Lifecycle) restoresInstead(offer recovery.Offer) bool {
	return offer.Snapshot != "" && l.Board.Node.Role == sdk.ControlPlane && (l.Site.Founder || !l.Site.Given())
}

// planRecovery is for a node that has heard no cluster, and whose planned members have all said that they are blank.
func (l *Lifecycle) planRecovery(ctx context.Context, host *sdk.Host, offer recovery.Offer) plan.Step {
	_, overruled := l.founding.heard()
	if offer.Members > max(1, len(l.Site.PlannedNodes().Only(true))) && !overruled {
		return plan.Await(`its cluster to answer: by the backup, that has %d control planes and witnesses, and any of `+
			`them may have newer data. If all are lost, run "keelson cluster restore %s"`, offer.Members, offer.Snapshot)
	}
	return plan.Fix(func() error {
		l.founding.end()
		return store.WithFile(host.Path(offer.Snapshot), func(file *os.File) error { return l.Restore(ctx, host, file) })
	}, "no cluster answers, so this node restores its backup")
}
