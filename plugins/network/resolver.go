package network

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const (
	resolvConf        = "/etc/resolv.conf"
	managerResolvConf = "/run/NetworkManager/resolv.conf"
)

// resolverComponent copies the name servers to /etc/resolv.conf. NetworkManager would replace the file, which on a
// read-only root is a mount point and can only be overwritten.
func resolverComponent() sdk.Component {
	component := plan.Planner(planResolver).BestEffort("network-resolver", componentName)
	component.Stall, component.Ceiling = time.Minute, 0
	return component
}

func planResolver(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	wanted, err := host.ReadFile(ctx, managerResolvConf)
	if errors.Is(err, fs.ErrNotExist) {
		return plan.Done(), nil
	} else if err != nil {
		return plan.Step{}, err
	}
	found, err := host.ReadFile(ctx, resolvConf)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return plan.Step{}, err
	case bytes.Equal(found, wanted):
		return plan.Done(), nil
	case errors.Is(unix.Access(host.Path(resolvConf), unix.W_OK), unix.EROFS):
		return plan.Report(sdk.Ready().WithWarning("the links' name servers are not used, because the image has "+
			"its own %s: leave that file empty", resolvConf)), nil
	}
	write := func() error { return os.WriteFile(host.Path(resolvConf), wanted, 0o644) }
	return plan.Fix(write, "the name servers have changed"), nil
}
