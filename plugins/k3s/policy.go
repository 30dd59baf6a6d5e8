package k3s

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	policyDir = ownDir + "/policy"
	apiArgs   = "kube-apiserver-arg"
)

// policy yields to the API server's flags in the board's table and in these files of k3s's config.
// k3s itself verifies kubelets, turns profiling off and limits the cipher suites.
func (d *driver) policy(overrides ...fileset.File) controlplane.APIPolicy {
	layers := []sdk.Object{d.config.Config}
	for _, file := range overrides {
		var settings sdk.Object
		_ = yaml.Unmarshal(file.Content, &settings) // readOverrides has parsed it
		layers = append(layers, settings)
	}
	own := map[string]string{}
	for _, settings := range layers {
		for _, key := range []string{apiArgs, apiArgs + "+"} {
			for _, arg := range append(settings.Strings(key), settings.String(key)) {
				name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
				own[name] = value
			}
		}
	}
	return controlplane.APIPolicy{Dir: policyDir, PodSecurity: d.config.PodSecurity, Own: own}
}

func argsOf(flags map[string]string) []string {
	args := []string{}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		args = append(args, fmt.Sprint(name, "=", flags[name]))
	}
	return args
}

// boardSettings has the board's flags for the API server add to Keelson's, however it writes the key.
func (d *driver) boardSettings() sdk.Object {
	board := sdk.Object(d.config.Config).Clone()
	if board[apiArgs] != nil && board[apiArgs+"+"] == nil {
		board[apiArgs+"+"] = board[apiArgs]
		delete(board, apiArgs)
	}
	return board
}
