// Command recorder is an example add-on. It runs a DaemonSet, adds the command
// "keelson recording", and guards the node against disruption during a recording.
package main

import (
	_ "embed"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/serve"
)

//go:embed recorder.yaml
var recorderYAML []byte

// config lets a board replace images and patch objects without a fork.
type config struct{ manifest.Overrides }

func plugin() sdk.Plugin {
	return sdk.Definition[config]{
		Name: "recorder", Version: "1.0.0", Summary: "Records, and keeps the node up while it does",
		Components: func(_ *sdk.Setup, config config) ([]sdk.Component, error) {
			objects, err := config.Apply(manifest.MustParse("recorder.yaml", recorderYAML))
			return []sdk.Component{{
				Name:       "recorder",
				Scope:      sdk.ClusterScope,
				Needs:      []string{sdk.PodNetwork},
				BestEffort: true,
				Images:     manifest.Images(objects),
				Objects:    objects,
				Check:      check,
				Guard:      guard,
				Commands: []sdk.Command{{
					Name: "recording", Usage: "start TITLE | stop | show", Summary: "Mark this node as recording", Run: recording,
				}},
			}}, err
		},
	}
}

func main() { serve.Plugin(plugin()) }
