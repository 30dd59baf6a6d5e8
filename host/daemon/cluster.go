package daemon

import (
	"context"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
)

func (d *daemon) handleCluster(server *control.Server) {
	control.Overrule.Handle(server, func(ctx context.Context, node string) (control.None, error) {
		return control.None{}, d.cluster.Overrule(ctx, node)
	})
	control.Disrupt.Handle(server, d.disrupt)
	control.AskOutage.Handle(server, func(ctx context.Context, outage sdk.Outage) (control.None, error) {
		return control.None{}, d.downtime.Ask(ctx, outage)
	})
	control.Uncordon.Handle(server, func(ctx context.Context, _ control.None) (control.None, error) {
		return control.None{}, d.downtime.Uncordon(ctx)
	})
}
