package node

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/sdk"
)

// beforeFirstStart calls cleanUp once per boot of the machine, and only if the
// service is not running already.
func beforeFirstStart(ctx context.Context, host *sdk.Host, service, task string, cleanUp func() error) error {
	marker := sdk.RunDir + "/node/tidied-" + task
	if _, err := os.Stat(host.Path(marker)); err == nil {
		return nil
	}
	running, err := isRunning(ctx, host, service)
	if err != nil {
		return err
	}
	if !running {
		if err := cleanUp(); err != nil {
			return err
		}
	}
	return host.WriteFile(marker, nil, 0o600)
}

func isRunning(ctx context.Context, host *sdk.Host, service string) (bool, error) {
	status, err := host.Services.Status(ctx, service)
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	return status.Running, err
}

const (
	cniState   = "/var/lib/cni"
	cniResults = cniState + "/results"
)

// dropCNIState forgets the last boot's pods. An empty file would keep its pod
// from ever being removed, or its address from ever being given out again.
func dropCNIState(host *sdk.Host) error {
	if err := os.RemoveAll(host.Path(cniResults)); err != nil {
		return err
	}
	results, _ := filepath.Glob(host.Path(cniState) + "/*/*") // the patterns are well-formed
	leases, _ := filepath.Glob(host.Path(cniState) + "/networks/*/*")
	var errs []error
	for _, file := range slices.Concat(results, leases) {
		_, notAddress := netip.ParseAddr(filepath.Base(file))
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && (info.Size() == 0 || notAddress == nil) {
			errs = append(errs, os.Remove(file))
		}
	}
	return errors.Join(errs...)
}
