package config_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

type vipConfig struct {
	Address string
	Version string
	Ports   []int
	Token   string `secret:"true"`
	Extra   sdk.Object
	BGP     struct{ LocalAS, HoldTime int }
	Peers   []struct {
		Host     string
		Password string `secret:"true"`
	}
}

func vipSchema(t *testing.T) json.RawMessage {
	t.Helper()
	schema, err := settings.Schema(vipConfig{Version: "1", Extra: sdk.Object{"kept": true}})
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestAPluginsSchemaTypesItsVariables(t *testing.T) {
	c := load(t, files{board: "[plugins.kube]\n[plugins.kube-vip]\nrequired=false\naddress='file'\nbgp.hold_time=9"},
		"KEELSON_PLUGINS_KUBE_VIP_ADDRESS=10.0.0.1", "KEELSON_PLUGINS_KUBE_VIP_VERSION=1.10",
		"KEELSON_PLUGINS_KUBE_VIP_PORTS=80, 443", "KEELSON_PLUGINS_KUBE_VIP_BGP_LOCAL_AS=65000",
		"KEELSON_PLUGINS_KUBE_VIP_PEERS=[{host='a'}]", "KEELSON_PLUGINS_KUBE_VIP_MEMORY_LIMIT=1GiB")
	for plugin, want := range map[string]string{
		"kube-vip": `{"address":"10.0.0.1","bgp":{"hold_time":9,"local_as":65000},` +
			`"peers":[{"host":"a"}],"ports":[80,443],"version":"1.10"}`,
		"kube":   `{}`,
		"absent": `{}`,
	} {
		if got, err := c.Table(plugin, vipSchema(t)); err != nil || string(got) != want {
			t.Errorf("%s has %s, %v; want %s", plugin, got, err, want)
		}
	}
}

func TestAPluginsProblemsAreLocated(t *testing.T) {
	c := load(t, files{
		board: "[plugins.kube-vip]\nenable=false\nports=[1]\nbgp.hold_time='x'\n" +
			"[[plugins.kube-vip.peers]]\n[[plugins.kube-vip.peers]]\nhost=1",
		device + "a.toml": "[plugins.kube-vip]\nports=[\n1,\n'x']",
	}, "KEELSON_PLUGINS_KUBE_VIP_ADRESS=a", "KEELSON_PLUGINS_KUBE_VIP_BGP={local_as='x'}")
	table, _ := c.Table("kube-vip", vipSchema(t))
	_, err := sdk.DecodeConfig(table, vipConfig{})
	problems, _ := errors.AsType[sdk.Problems](err)
	problems.Add("token", "is required")
	const want = `etc/keelson/config.toml:2: plugins.kube-vip.enable: unknown key; did you mean "enabled"?
etc/keelson/config.toml:4: plugins.kube-vip.bgp.hold_time: must be a whole number, not a string
etc/keelson/config.toml:7: plugins.kube-vip.peers.1.host: must be a string in quotes, not a number
var/lib/keelson/config.d/a.toml:1: plugins.kube-vip.token: is required
var/lib/keelson/config.d/a.toml:4: plugins.kube-vip.ports.1: must be a whole number, not a string
KEELSON_PLUGINS_KUBE_VIP_ADRESS: plugins.kube-vip.adress: unknown key; did you mean "address"?
KEELSON_PLUGINS_KUBE_VIP_BGP: plugins.kube-vip.bgp.local_as: must be a whole number, not a string`
	if got := fmt.Sprint(c.Locate([]string{"plugins", "kube-vip"}, problems)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestValuesNameTheirSourceAndHideSecrets(t *testing.T) {
	c := load(t, files{board: `[plugins.kube-vip]
peers = [{host = "a", password = "hunter2"}]
tokn = "hunter2"
extra.deep.list = [{a = 1}]
[plugins.off]
enabled = false
nested.key = "hunter2"
[plugins.kube-vip.extra.registry]
auth = { password = "hunter2", identitytoken = "hunter2" }
header = [{ Authorization = ["Basic hunter2"] }]
mirrors = ["https://user:hunter2@mirror.example"]`}, "KEELSON_PLUGINS_KUBE_VIP_TOKEN=hunter2")
	got := ""
	for _, v := range c.Values(map[string]json.RawMessage{"kube-vip": vipSchema(t), "unused": vipSchema(t)}) {
		got += fmt.Sprintf("%s = %s # %s\n", v.Key, v.Value, strings.TrimPrefix(v.Source, board))
	}
	for _, want := range []string{
		`cluster.domain = "cluster.local" # default`,
		`plugins.kube-vip.enabled = true # default`,
		`plugins.kube-vip.extra.deep.list = [{ a = 1 }] # :4`,
		`plugins.kube-vip.extra.kept = true # default`,
		`plugins.kube-vip.peers = [{ host = "a", password = (secret) }] # :2`,
		`plugins.kube-vip.token = (secret) # KEELSON_PLUGINS_KUBE_VIP_TOKEN`,
		`plugins.kube-vip.version = "1" # default`,
		`plugins.off.enabled = false # :6`,
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("missing: %s", want)
		}
	}
	if t.Failed() || strings.Contains(got, "hunter2") || strings.Contains(got, "unused") {
		t.Errorf("got:\n%s", got)
	}
}

func TestSecretsUnderNeutralKeysAreHiddenAndKnown(t *testing.T) {
	type neutral struct {
		Licence string            `secret:"true"`
		Words   map[string]string `secret:"true"`
		Slots   []struct {
			Name string
			Pin  string `secret:"true"`
		}
		Patches []struct{ Merge sdk.Object }
		Patch   string
		Extra   sdk.Object
		Proxy   string
	}
	schema, err := settings.Schema(neutral{})
	if err != nil {
		t.Fatal(err)
	}
	c := load(t, files{board: `[plugins.p]
licence = "planted-a"
words.first = "planted-b"
slots = [{name = "shown", pin = "planted-c"}]
patches = [{merge = {stringData = {user = "planted-d", pin = 987654}, data = {"tls.key" = "planted-e"}}}]
patch = "env: [{name: DB_PASSWORD, value: planted-f}]"
proxy = "http://user:planted-g@proxy.example"
extra.env = [{name = "DB", value = "planted-8"}]
extra.header.X-Licence = "planted-9"
extra.stringData.user = "planted-j"
extra.driver = "overlayfs"
extra.replicas = 2`})
	schemas := map[string]json.RawMessage{"p": schema}
	shown := fmt.Sprint(c.Values(schemas))
	if strings.Contains(shown, "planted") || strings.Contains(shown, "987654") ||
		!strings.Contains(shown, `name = "shown"`) || !strings.Contains(shown, "extra.replicas 2") {
		t.Errorf("got %s", shown)
	}
	known := c.Secrets(schemas)
	for _, suffix := range "abcdeg89j" {
		if want := "planted-" + string(suffix); !slices.Contains(known, want) {
			t.Errorf("%s is not among %q", want, known)
		}
	}
	if slices.Contains(known, "overlayfs") || slices.Contains(known, "shown") {
		t.Errorf("ordinary words are among %q", known)
	}
}

func TestTheEditorsSchemaContainsPluginsTables(t *testing.T) {
	var schema sdk.Object
	if err := json.Unmarshal(config.Schema(map[string]json.RawMessage{"kube-vip": vipSchema(t)}), &schema); err != nil {
		t.Fatal(err)
	}
	keys := schema.Object("properties", "plugins", "properties", "kube-vip", "properties")
	if keys.String("address", "type") != "string" || !keys.Bool("enabled", "default") {
		t.Errorf("got %v", keys)
	}
}

func TestEveryKeyOfTheHostIsDescribed(t *testing.T) {
	var root sdk.Object
	if err := json.Unmarshal(config.Schema(nil), &root); err != nil {
		t.Fatal(err)
	}
	var check func(prefix string, table sdk.Object)
	check = func(prefix string, table sdk.Object) {
		for key := range table.Object("properties") {
			property := table.Object("properties", key)
			if property.String("description") == "" || property.String("type") == "" {
				t.Errorf("%s%s lacks a description or a type", prefix, key)
			}
			check(prefix+key+".", property)
			check(prefix+key+".NAME.", property.Object("additionalProperties"))
		}
	}
	check("", root)
}
