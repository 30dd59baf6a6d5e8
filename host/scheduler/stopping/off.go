package stopping

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// ownersFile is in memory. Like the services, it outlasts the host and ends with the boot.
const ownersFile = sdk.RunDir + "/stop-when-off.json"

// OffSwitch is the feature that carries out [sdk.StopWhenOff].
type OffSwitch struct {
	feature.Env
	Services sdk.Services
}

// Register keeps the services of a plugin that is off stopped, also if it was turned off while no host ran.
func (s OffSwitch) Register(registry *feature.Registry) { registry.Follow(s.Log, s.stopServices) }

func (s OffSwitch) stopServices(ctx context.Context) (time.Duration, error) {
	v, err := s.Running.Current(ctx)
	if err != nil {
		return 0, nil //nolint:nilerr // no config runs, and this is called again when one does
	}
	owners, err := s.noteOwners(v.Graph)
	for service, plugin := range owners {
		if !v.Config.Plugins[plugin].Enabled {
			err = errors.Join(err, s.stop(ctx, service, plugin))
		}
	}
	return 0, err
}

// noteOwners returns the plugin of each service that has been named in this boot.
func (s OffSwitch) noteOwners(g *graph.Graph) (map[string]string, error) {
	owners := map[string]string{}
	noted, _ := os.ReadFile(s.Path(ownersFile))
	_ = json.Unmarshal(noted, &owners) // most boots have no file
	for _, node := range g.Nodes {
		for _, contribution := range node.Contributions {
			var named sdk.StopWhenOff
			if contribution.To != sdk.PluginOff || json.Unmarshal(contribution.Settings, &named) != nil {
				continue
			}
			for _, service := range named.Services {
				owners[service] = node.Plugin
			}
		}
	}
	if len(owners) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(owners)
	return owners, errors.Join(err, durable.WriteFile(s.Path(ownersFile), data, 0o600))
}

// stop reads the status first, so that it is called again if a last Apply starts the service.
func (s OffSwitch) stop(ctx context.Context, service, plugin string) error {
	status, err := s.Services.Status(ctx, service)
	if err != nil || status.State == "inactive" || status.State == "stopped" || status.State == "failed" {
		return sdk.IgnoreNotFound(err)
	}
	s.Log.Info("stopping a service, since its plugin is off", "service", service, "plugin", plugin)
	return s.Services.Stop(ctx, service)
}
