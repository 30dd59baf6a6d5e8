package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	udevadm  = "udevadm"
	bus      = "/sys/bus/usb/devices"
	ruleFile = "/run/udev/rules.d/70-usbreader.rules"
	// group is the pod's, in reader.yaml.
	group = 900
	// ruleApplied is the property by which udev shows that a device went through the rule.
	ruleApplied = "USBREADER=1"
)

// reader is a model of USB device.
type reader struct{ vendor, product string }

func (r reader) rule() []byte {
	return fmt.Appendf(nil, `SUBSYSTEM=="usb", ATTR{idVendor}=="%s", ATTR{idProduct}=="%s", `+
		`GROUP="%d", MODE="0660", ENV{USBREADER}="1"`+"\n", r.vendor, r.product, group)
}

// apply asks udev, not whether the file changed: the last Apply may have been killed after writing it.
func (r reader) apply(ctx context.Context, host *sdk.Host) error {
	if err := host.WriteFile(ruleFile, r.rule(), 0o644); err != nil {
		return err
	}
	_, pending, err := r.find(ctx, host)
	if err != nil || len(pending) == 0 {
		return err
	}
	for _, args := range [][]string{{"control", "--reload"}, append([]string{"trigger", "--settle"}, pending...)} {
		if _, err := host.Programs.Run(ctx, sdk.Program{Name: udevadm, Args: args}); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	// Watch first, or a device that comes during the look would be missed.
	if err := host.Watch.Devices(ctx, "usb"); err != nil {
		return sdk.Status{}, err
	}
	if status, err := host.CheckFile(ctx, ruleFile, r.rule()); !status.Ready {
		return status, err
	}
	switch plugged, pending, err := r.find(ctx, host); {
	case err != nil:
		return sdk.Status{}, err
	case len(plugged) == 0:
		return sdk.Waiting("the USB device %s:%s to be plugged in", r.vendor, r.product), nil
	case len(pending) > 0:
		return sdk.Drifted("udev has not applied %s to %s", ruleFile, pending[0]), nil
	}
	return sdk.Ready(), nil
}

// find returns the readers' folders in /sys, and those of them that the rule has not reached.
func (r reader) find(ctx context.Context, host *sdk.Host) (plugged, pending []string, err error) {
	entries, err := os.ReadDir(host.Path(bus))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("list the USB devices: %w", err)
	}
	for _, entry := range entries {
		device := path.Join(bus, entry.Name())
		attribute := func(name string) string {
			text, _ := os.ReadFile(host.Path(path.Join(device, name))) // an interface has none
			return strings.TrimSpace(string(text))
		}
		if attribute("idVendor") != r.vendor || attribute("idProduct") != r.product {
			continue
		}
		info := sdk.Program{Name: udevadm, Args: []string{"info", "--query=property", device}}
		properties, err := host.Programs.Query(ctx, info)
		if err != nil {
			return nil, nil, err
		}
		plugged = append(plugged, device)
		if !slices.Contains(strings.Split(string(properties), "\n"), ruleApplied) {
			pending = append(pending, device)
		}
	}
	return plugged, pending, nil
}
