package build

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// addAppKeys adds the keys that may sign bundles, each with what the board lets it do.
func (b *Builder) addAppKeys() error {
	keys, err := b.appKeys()
	if err != nil || len(keys) == 0 {
		return err
	}
	if !b.wants(manifestsPlugin) {
		return errors.New("build.app_keys is set, but the manifests plugin, which installs apps, is off; enable it")
	}
	text, err := json.MarshalIndent(keys, "", "  ")
	b.Parts.Board.Text(appbundle.KeysFile, string(text)+"\n")
	return err
}

func (b *Builder) appKeys() (keys appbundle.Keys, _ error) {
	for _, name := range slices.Sorted(maps.Keys(b.Settings.AppKeys)) {
		key := b.Settings.AppKeys[name]
		public, err := artifact.ReadPublicKey(key.Key)
		if err != nil {
			return nil, err
		}
		keys = append(keys, appbundle.Key{Name: name, Public: public, Apps: key.Apps, Grant: appbundle.Grant{
			Cluster: key.Cluster, Namespaces: key.Namespaces, Kinds: key.Kinds, Annotations: key.Annotations,
		}})
	}
	return keys, nil
}
