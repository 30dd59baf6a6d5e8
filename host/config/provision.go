package config

import (
	"keelson.dev/keelson/sdk/private/settings"
)

// Provisioned returns the top-level keys that plugins ask a fleet's drop-ins to have, by plugin and key.
func (k Keys) Provisioned() map[string]map[string]settings.Provision {
	all := map[string]map[string]settings.Provision{}
	plugins := k.whole.member(pluginsTable)
	for _, plugin := range plugins.keys() {
		table := plugins.member(plugin)
		for _, key := range table.keys() {
			if provision, _ := table.member(key)["x-provision"].(string); provision != "" {
				if all[plugin] == nil {
					all[plugin] = map[string]settings.Provision{}
				}
				all[plugin][key] = settings.Provision(provision)
			}
		}
	}
	return all
}
