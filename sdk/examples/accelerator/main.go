// Command accelerator is an example plugin for a PCI card. It applies only where
// the card is, prepares it before the kubelet starts, and gives containerd the
// runtime handler that pods ask for with "runtimeClassName: accelerator".
package main

import (
	"context"
	"encoding/json"
	"path"
	"regexp"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/serve"
)

const (
	name = "accelerator"
	// cardsFile tells the vendor's runtime which cards to hand to containers.
	cardsFile = "/run/accelerator/cards.json"
)

type config struct {
	ID      string   `toml:"id" doc:"The card's PCI vendor and device, as lspci -n prints them."`
	Bus     string   `toml:"bus" doc:"The folder that lists the PCI devices."`
	Modules []string `toml:"modules" doc:"The card's kernel modules."`
	Runtime string   `toml:"runtime" doc:"The program that containerd runs in place of runc."`
}

// Validate's problems reach the integrator with their file and line.
func (c config) Validate() error {
	var problems sdk.Problems
	if !regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{4}$`).MatchString(c.ID) {
		problems.Add("id", "must look like 1234:00ac")
	}
	if !path.IsAbs(c.Bus) {
		problems.Add("bus", "must be an absolute path")
	}
	if !path.IsAbs(c.Runtime) {
		problems.Add("runtime", "must be an absolute path")
	}
	return problems.Err()
}

func plugin() sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Version: "1.0.0", Summary: "Lets pods use an accelerator card",
		Defaults: config{
			ID: "1234:00ac", Bus: "/sys/bus/pci/devices", Modules: []string{"vfio_pci"}, Runtime: "/usr/bin/accelerator-runtime",
		},
		Components: describe,
	}
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	cards, err := findCards(setup, config.Bus, config.ID)
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal(cards)
	driver := sdk.Component{
		Name:    name,
		Before:  []string{sdk.Kubelet},
		Modules: config.Modules,
		Contributions: []sdk.Contribution{
			sdk.RuntimeSettings{Handlers: map[string]sdk.RuntimeHandler{name: {Binary: config.Runtime}}}.Contribution(),
		},
		Apply: func(_ context.Context, host *sdk.Host) error { return host.WriteFile(cardsFile, list, 0o644) },
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			return host.CheckFile(ctx, cardsFile, list)
		},
	}
	if len(cards) == 0 {
		driver.NotApplicable = "there is no PCI card " + config.ID
	}
	// Objects need the API, which comes after the kubelet, so they are a second component.
	class := sdk.Component{Name: name + "-class", Needs: []string{name}, Objects: []sdk.Object{{
		"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": sdk.Object{"name": name}, "handler": name,
	}}}
	return []sdk.Component{driver, class}, err
}

func main() { serve.Plugin(plugin()) }
