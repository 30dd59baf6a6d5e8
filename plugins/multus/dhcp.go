package multus

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	dhcpName    = "multus-dhcp"
	dhcpService = "cni-dhcp"
	dhcpSocket  = "/run/cni/dhcp.sock"
)

func dhcpComponent() sdk.Component {
	return sdk.Component{
		Name:     dhcpName,
		Roles:    addon.WorkloadRoles(),
		Services: []string{dhcpService},
		Requires: sdk.Requirements{Programs: []string{"/usr/lib/cni/dhcp|/usr/libexec/cni/dhcp"}},
		Check:    checkDHCP,
		Stop:     stopDHCP,
		Remove:   addonkit.Cleanup(stopDHCP),
	}
}

func checkDHCP(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, dhcpSocket); err != nil {
		return sdk.Status{}, err
	}
	_, err := os.Stat(host.Path(dhcpSocket))
	if errors.Is(err, fs.ErrNotExist) {
		return sdk.Waiting("service %s to listen on %s", dhcpService, dhcpSocket), nil
	}
	return sdk.Ready(), err
}

func stopDHCP(ctx context.Context, host *sdk.Host) error {
	return sdk.IgnoreNotFound(host.Services.Stop(ctx, dhcpService))
}
