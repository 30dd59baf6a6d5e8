// Command usbreader is an example plugin that hands a USB device to a pod. A udev
// rule gives the device to the pod's group, whenever and wherever it is plugged in.
package main

import (
	"embed"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/serve"
)

//go:embed reader.yaml
var manifests embed.FS

type config struct {
	ID string `toml:"id" doc:"The device's USB vendor and product, as lsusb prints them."`
}

func (c config) Validate() error {
	var problems sdk.Problems
	if !regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{4}$`).MatchString(c.ID) {
		problems.Add("id", "must look like 1234:00ac")
	}
	return problems.Err()
}

func plugin() sdk.Plugin {
	return sdk.Definition[config]{
		Name: "usbreader", Version: "1.0.0", Summary: "Hands a USB device to a pod",
		Defaults: config{ID: "1234:00ac"},
		Components: func(_ *sdk.Setup, config config) ([]sdk.Component, error) {
			objects, err := manifest.ReadFS(manifests, ".")
			var r reader
			r.vendor, r.product, _ = strings.Cut(config.ID, ":")
			return []sdk.Component{{
				Name:  "usbreader",
				Needs: []string{sdk.PodNetwork},
				// Not NotApplicable where it is absent, since it may be plugged in later.
				BestEffort: true,
				Requires:   sdk.Requirements{Programs: []string{udevadm}},
				Images:     manifest.Images(objects),
				Objects:    objects,
				Apply:      r.apply,
				Check:      r.check,
			}}, err
		},
	}
}

func main() { serve.Plugin(plugin()) }
