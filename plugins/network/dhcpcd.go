package network

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
)

// dhcpcd is a built image's own DHCP client. Every boot starts it, so it has the cards unless this plugin runs.
const (
	dhcpcd        = "dhcpcd"
	dhcpcdPIDFile = "/run/dhcpcd/pid"
)

func dhcpcdRuns(host *sdk.Host) bool {
	pid, _ := os.ReadFile(host.Path(dhcpcdPIDFile)) // one that was killed leaves the file behind
	name, _ := os.ReadFile(host.Path(path.Join("/proc", strings.TrimSpace(string(pid)), "comm")))
	return strings.TrimSpace(string(name)) == dhcpcd
}

func stopDHCPCD(ctx context.Context, host *sdk.Host) error {
	return sdk.IgnoreNotFound(host.Services.Stop(ctx, dhcpcd))
}

// handBack leaves the cards as they would be without this plugin.
func handBack(ctx context.Context, host *sdk.Host) error {
	if _, err := os.Stat(host.Path(inEffectFile)); err == nil {
		if err := (layout{}).activate(ctx, host); err != nil {
			return err
		}
		if err := host.Services.Stop(ctx, service); err != nil {
			return err
		}
	}
	err := sdk.IgnoreNotFound(host.Services.Ensure(ctx, dhcpcd, ""))
	return errors.Join(err, os.RemoveAll(host.Path(runDir)))
}
