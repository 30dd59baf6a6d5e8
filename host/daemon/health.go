package daemon

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// osImage is empty for an image that does not describe itself.
func (d *daemon) osImage() upgrade.Release {
	image, _ := upgrade.ReadRelease(d.path(upgrade.ReleaseFile))
	return image
}

// health is for this node's Node, and notes the summary as read.
func (d *daemon) health(ctx context.Context, published cluster.Health) cluster.Health {
	d.verdicts.Note(ctx, struct{}{})
	d.adoptVerdict(ctx, published)
	device, _ := d.device(ctx) // it fails only while nothing runs, which the summary says
	image := d.osImage()
	return cluster.Health{
		Ready: device.Ready, Failing: device.Failing, AsBefore: device.AsBefore, Summary: device.Summary,
		Annotations: map[string]string{
			socket.ReleaseAnnotation: image.Version, socket.BoardAnnotation: image.Board, socket.VersionAnnotation: release.Version(),
		},
	}
}

// upgradeCalls implements [socket.Calls]. Of all the plugins' commands, its
// callers reach the one of the upgrade contract, and cannot choose its arguments.
type upgradeCalls struct {
	upgrade.Client
	daemon *daemon
}

func (d *daemon) listenForUpgrades() (stop func(), err error) {
	return socket.Listen(d.path(socket.Path), upgradeCalls{upgrade.Client{Invoke: d.invokeUpgrader}, d})
}

// invokeUpgrader words a missing command for someone who is not at the device.
func (d *daemon) invokeUpgrader(ctx context.Context, name string, call sdk.Invocation) error {
	commands, err := d.commands(ctx, control.None{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(commands, func(c control.Command) bool { return c.Name == name }) {
		return errors.New("no running plugin can upgrade this node: its image needs OS slots, and [plugins.upgrade] or a vendor's in its config")
	}
	return d.invoke(ctx, name, call)
}

func (u upgradeCalls) Device(ctx context.Context) (socket.Device, error) { return u.daemon.device(ctx) }

func (d *daemon) device(ctx context.Context) (socket.Device, error) {
	// In this order: the commit withdraws the readiness of whatever waited for it.
	onTrial, err := sdk.OnTrial(ctx, facts{d})
	v, device, _ := d.standing()
	image := d.osImage()
	told := socket.Device{
		Board: image.Board, Arch: image.Arch, OnTrial: onTrial,
		Ready: device.Ready, Failing: device.Failing(), Summary: device.Summary,
	}
	if !onTrial {
		// An old failure must not make a release that is still settling look stuck.
		outcome := d.outcome(ctx, v, device)
		told.AsBefore, told.Failing = outcome.asBefore, told.Failing && (outcome.failing || outcome.asBefore)
	}
	return told, err
}
