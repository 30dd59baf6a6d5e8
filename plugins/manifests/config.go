package manifests

import (
	"maps"
	"slices"
)

type config struct {
	// Values is local because nodes compare the objects, which hold them, folder by folder.
	Values  map[string]map[string]string `toml:"values" local:"true" doc:"For each folder, the values that its component.toml declares."`
	Secrets map[string]map[string]string `toml:"secrets" secret:"true" doc:"For each folder, secrets to use in place of generated ones."`
}

// unusedTables returns the keys of the tables that name none of the folders.
func (c config) unusedTables(folders []string) []string {
	var keys []string
	for table, byFolder := range map[string]map[string]map[string]string{"values": c.Values, "secrets": c.Secrets} {
		for folder := range maps.Keys(byFolder) {
			if !slices.Contains(folders, folder) {
				keys = append(keys, "plugins.manifests."+table+"."+folder)
			}
		}
	}
	return keys
}
