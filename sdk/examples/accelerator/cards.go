package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
)

// findCards returns the PCI addresses of the cards with this ID, in order. It
// reads under the setup's root, so it also works on a workstation and in tests.
func findCards(setup *sdk.Setup, bus, id string) ([]string, error) {
	devices, err := os.ReadDir(setup.Path(bus))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the PCI devices: %w", err)
	}
	var cards []string
	for _, device := range devices {
		number := func(file string) string {
			text, _ := os.ReadFile(setup.Path(path.Join(bus, device.Name(), file))) // it was unplugged
			return strings.TrimPrefix(strings.TrimSpace(string(text)), "0x")
		}
		if number("vendor")+":"+number("device") == id {
			cards = append(cards, device.Name())
		}
	}
	return cards, nil
}
