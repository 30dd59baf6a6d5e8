package main

import (
	"encoding/json"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/hosttest/promise"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk/private/settings"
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
	promise.Keep(t, "testdata/promised-config.txt", keys)
}

func TestPromisedOSUpgrade(t *testing.T) {
	promise.Keep(t, "testdata/promised-osupgrade.txt",
		append(promise.JSON[osupgrade.Spec]("spec"), promise.JSON[osupgrade.Status]("status")...))
}
