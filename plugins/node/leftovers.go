package node

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/sdk"
)

const (
	cniState   = "/var/lib/cni"
	cniResults = cniState + "/results"
)

// dropCNIState forgets the last boot's pods. An empty record would keep its pod
// from ever being removed, or its address from ever being given out again.
func dropCNIState(host *sdk.Host) error {
	if err := os.RemoveAll(host.Path(cniResults)); err != nil {
		return err
	}
	records, _ := filepath.Glob(host.Path(cniState) + "/*/*") // the patterns are well-formed
	leases, _ := filepath.Glob(host.Path(cniState) + "/networks/*/*")
	var errs []error
	for _, file := range slices.Concat(records, leases) {
		_, notAddress := netip.ParseAddr(filepath.Base(file))
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && (info.Size() == 0 || notAddress == nil) {
			errs = append(errs, os.Remove(file))
		}
	}
	return errors.Join(errs...)
}
