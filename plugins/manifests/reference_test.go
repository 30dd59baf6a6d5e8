package manifests

import (
	"testing"

	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/settings/refpage"
)

const specPreface = `## component.toml

This optional file is in an add-on's [folder of manifests](../plugins/manifests.md#componenttoml).

`

func specSchema(t *testing.T) *refpage.Schema {
	t.Helper()
	data, err := settings.Schema(defaultSpec())
	if err != nil {
		t.Fatal(err)
	}
	return refpage.Parse(t, data)
}

func TestReferenceIsCurrent(t *testing.T) {
	refpage.Keep(t, "../../docs/reference/config.md", "plugins/manifests", specPreface+specSchema(t).Table())
}

func TestEveryKeyIsDescribed(t *testing.T) {
	specSchema(t).WantDescribed(t, specName)
}
