package main

import (
	"encoding/json"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/promise"
	"keelson.dev/keelson/image/board"
	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk/settings"
)

func TestPromisedConfig(t *testing.T) {
	keys := promise.Keys("", config.Schema(nil))
	schemas := map[string]json.RawMessage{}
	var err error
	if schemas["build"], err = settings.Schema(board.Settings{}); err != nil {
		t.Fatal(err)
	}
	for name, plugin := range plugins() {
		info, err := plugin().Info()
		if err != nil {
			t.Fatal(err)
		}
		schemas["plugins."+name] = info.Schema
	}
	for table, schema := range schemas {
		keys = append(keys, promise.Keys(table, schema)...)
	}
	promise.Keep(t, "../../promises/config.txt", keys)
}

func TestPromisedOSUpgrade(t *testing.T) {
	promise.Keep(t, "../../promises/osupgrade.txt", append(promise.JSON[osupgrade.Spec]("spec"), promise.JSON[osupgrade.Status]("status")...))
}
