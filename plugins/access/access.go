// Package access lets people and fleet controllers reach the cluster: a
// read-only user, an administrator and a registration manifest.
package access

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"time"

	"keelson.dev/keelson/sdk"
)

type config struct {
	Kubeconfig   string    `toml:"kubeconfig" doc:"The path at which to keep an administrator's kubeconfig, for a program on the device. By default there is none."`
	Registration string    `toml:"registration" doc:"The path of a manifest to apply whenever another program, such as a fleet's agent, writes one there. By default there is none."`
	Debug        debugUser `toml:"debug" doc:"A read-only user, who cannot read Secrets."`
}

type debugUser struct {
	Kubeconfig string   `toml:"kubeconfig" doc:"The path at which to keep the read-only user's kubeconfig. By default there is no such user."`
	Server     string   `toml:"server" doc:"The API server's URL in that kubeconfig. By default, cluster.endpoint or else this node's address."`
	APIGroups  []string `toml:"api_groups" doc:"More API groups that the user may read, such as \"example.com\"."`
}

// quietPeriod is longer than the gaps between the writes of one file.
const quietPeriod = time.Second

// New returns the plugin.
func New() sdk.Plugin { return definition(func() <-chan time.Time { return time.After(quietPeriod) }) }

func definition(quiet func() <-chan time.Time) sdk.Plugin {
	return sdk.Definition[config]{
		Name:      "access",
		Summary:   "Provides admin and read-only kubeconfigs, and applies a fleet's registration manifest",
		Stateless: true,
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			// What is turned off is still described, so that it is cleared away.
			components := append(adminComponents(config.Kubeconfig),
				config.Debug.component(),
				config.Debug.kubeconfigComponent(setup.Board.Cluster.Endpoint),
			)
			if config.Registration != "" {
				components = append(components, registration{config.Registration, quiet}.component())
			}
			for i := range components {
				components[i].Roles = []sdk.Role{sdk.ControlPlane} // only they have admin credentials
			}
			return components, nil
		},
	}
}

var groupName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	taken := map[string]string{}
	paths := [][2]string{
		{"kubeconfig", c.Kubeconfig}, {"debug.kubeconfig", c.Debug.Kubeconfig}, {"registration", c.Registration},
	}
	for _, setting := range paths {
		switch key, file := setting[0], setting[1]; {
		case file == "":
		case !path.IsAbs(file) || path.Clean(file) != file || file == "/":
			problems.Add(key, `must be a file's plain absolute path, such as "/run/agent/file.yaml"`)
		case key != "registration" && enginesFile.MatchString(file):
			problems.Add(key, `belongs to the Kubernetes engine; choose another, such as "/run/agent/kubeconfig"`)
		case taken[file] != "":
			problems.Add(key, "is the same file as %s; give each its own", taken[file])
		default:
			taken[file] = key
		}
	}
	server, err := url.Parse(c.Debug.Server)
	if c.Debug.Server != "" && (err != nil || server.Scheme != "https" || server.Host == "") {
		problems.Add("debug.server", `must be a URL such as "https://gateway.example.com:6443"`)
	}
	for i, group := range c.Debug.APIGroups {
		if !groupName.MatchString(group) {
			problems.Add(fmt.Sprint("debug.api_groups.", i),
				`must name one group, such as "example.com"; "" and "*" would include Secrets`)
		}
	}
	return problems.Err()
}
