// Package upgrade writes a release to the node's other OS slot and reboots into it.
// It commits the new slot once the device is ready, and otherwise falls back.
package upgrade

import (
	"context"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade"
)

// New returns the plugin.
func New() sdk.Plugin { return newPlugin(sitefiles.New(exchangeName, exchangePort)) }

func newPlugin(exchange *sitefiles.Exchange) sdk.Plugin {
	shared := &coordinator{}
	return sdk.Definition[config]{
		Name:     "upgrade",
		Summary:  "Installs a release in the other OS slot, and falls back unless it gets ready",
		Defaults: defaults(),
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			return upgrader{config, setup.Board.Node.Role, setup.Board.Cluster.Engine, exchange, shared}.components(), nil
		},
	}
}

// upgrader implements [upgrade.Installer] and [upgrade.Reverter].
type upgrader struct {
	config   config
	role     sdk.Role
	engine   string
	exchange *sitefiles.Exchange
	*coordinator
}

func (u upgrader) components() []sdk.Component {
	return []sdk.Component{{
		Name:     sdk.Slot,
		Before:   []string{sdk.EngineFiles},
		Requires: sdk.Requirements{Programs: append(u.config.loader().programs(), timerProgram)},
		Check:    u.checkSlot,
	}, {
		Name:       "upgrade",
		BestEffort: true,
		// Its waits are for people, servers and other nodes, and it has its own backoff.
		Stall:    7 * 24 * time.Hour,
		Apply:    u.work,
		Check:    checkWork,
		Commands: []sdk.Command{upgrade.Command(u)},
	}, workerChecksComponent(), u.exchange.Component(u.offer)}
}

// checkSlot is always ready: trouble with the slots must not keep a node from booting.
func (u upgrader) checkSlot(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, committedFile); err != nil {
		return sdk.Status{}, err
	}
	status := sdk.Ready()
	s, stateErr := loadState(ctx, host)
	b, bootErr := u.config.inspect(ctx, host)
	if ctx.Err() != nil {
		return sdk.Status{}, ctx.Err()
	}
	for _, err := range []error{stateErr, bootErr} {
		if err != nil {
			status = status.WithWarning("this node cannot be upgraded: %v", err)
		}
	}
	if b.onTrial {
		status = status.WithWarning("slot %s is on trial, until all that worked before it is ready", b.slot)
	}
	return status.
		WithOutput(sdk.OutputOnTrial, strconv.FormatBool(b.onTrial)).
		WithOutput(sdk.OutputSpareImages, strings.Join(s.Images[b.slot.other()], " ")), nil
}

func checkWork(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	s, err := loadState(ctx, host)
	switch {
	case err != nil:
		return sdk.Status{}, err
	case s.pending():
		return sdk.Drifted("there is a request to carry out"), nil
	case s.Phase == upgrade.Idle:
		return sdk.Ready(), nil
	}
	latest := s.status()
	status := sdk.Ready().
		WithReported(wellknown.FactUpgradePhase, string(latest.Phase)).
		WithReported(wellknown.FactUpgradeVersion, latest.Version).
		WithReported(wellknown.FactUpgradeReason, latest.Reason)
	if s.Phase != upgrade.Committed {
		status = status.WithWarning("release %s", latest)
	}
	return status, nil
}
