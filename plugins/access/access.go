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
	Kubeconfig   string    `toml:"kubeconfig" doc:"Where to keep an administrator's kubeconfig. Empty means nowhere."`
	Registration string    `toml:"registration" doc:"A manifest to apply whenever a fleet controller puts one at this path."`
	Debug        debugUser `toml:"debug" doc:"The read-only user."`
}

type debugUser struct {
	Kubeconfig string   `toml:"kubeconfig" doc:"Where to keep the read-only user's kubeconfig. Empty means no such user."`
	Server     string   `toml:"server" doc:"The API's URL in it; by default cluster.endpoint, else this node's address."`
	APIGroups  []string `toml:"api_groups" doc:"Further API groups that the user may read."`
}

// quietPeriod is longer than the gaps between the writes of one file.
const quietPeriod = time.Second

// New returns the plugin.
func New() sdk.Plugin { return definition(func() <-chan time.Time { return time.After(quietPeriod) }) }

func definition(quiet func() <-chan time.Time) sdk.Plugin {
	return sdk.Definition[config]{
		Name:    "access",
		Summary: "Keeps a read-only user, an admin kubeconfig and a fleet's registration",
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
				components[i].Roles = []sdk.Role{sdk.ControlPlane} // only they hold admin credentials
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
	for _, setting := range [][2]string{{"kubeconfig", c.Kubeconfig}, {"debug.kubeconfig", c.Debug.Kubeconfig}, {"registration", c.Registration}} {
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
	if server, err := url.Parse(c.Debug.Server); c.Debug.Server != "" && (err != nil || server.Scheme != "https" || server.Host == "") {
		problems.Add("debug.server", `must be a URL such as "https://gateway.example.com:6443"`)
	}
	for i, group := range c.Debug.APIGroups {
		if !groupName.MatchString(group) {
			problems.Add(fmt.Sprint("debug.api_groups.", i), `must name one group, such as "example.com"; "" and "*" would include Secrets`)
		}
	}
	return problems.Err()
}
