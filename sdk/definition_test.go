package sdk_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
)

type vaultConfig struct {
	Replicas int               `toml:"replicas" doc:"How many."`
	Token    string            `toml:"token" secret:"true"`
	Labels   map[string]string `toml:"labels"`
	Extra    sdk.Object        `toml:"extra"`
}

func (c *vaultConfig) Validate() error {
	var problems sdk.Problems
	if c.Replicas < 1 {
		problems.Add("replicas", "must be at least 1")
	}
	if strings.HasPrefix(c.Token, "bad") {
		problems.Add("token", "%q is malformed", c.Token)
	}
	return problems.Err()
}

func vault(seen *vaultConfig) sdk.Plugin {
	return sdk.Definition[vaultConfig]{
		Name:     "vault",
		Defaults: vaultConfig{Replicas: 1, Labels: map[string]string{"a": "1"}, Extra: sdk.Object{"kept": true}},
		Components: func(_ *sdk.Setup, config vaultConfig) ([]sdk.Component, error) {
			if config.Token == "refused" {
				return nil, fmt.Errorf("cannot use %s", config.Token)
			}
			*seen = config
			return []sdk.Component{{Name: "vault"}}, nil
		},
	}
}

func TestDefinitionIntroducesItself(t *testing.T) {
	info, err := vault(nil).Info()
	if err != nil || info.Name != "vault" || info.Version != release.Version() {
		t.Fatalf("Info() = %+v, %v", info, err)
	}
	want := `"replicas":{"type":"integer","description":"How many.","default":1}`
	if !strings.Contains(string(info.Schema), want) {
		t.Errorf("schema %s lacks %s", info.Schema, want)
	}
}

func TestDefinitionStartsFromItsDefaultsEachTime(t *testing.T) {
	var seen vaultConfig
	plugin := vault(&seen)
	for _, step := range []struct{ table, want string }{
		{`{"replicas":3,"labels":{"b":"2"},"extra":{"n":4}}`, "{3  map[a:1 b:2] map[kept:true n:4]}"},
		{``, "{1  map[a:1] map[kept:true]}"},
	} {
		components, err := plugin.Describe(t.Context(), &sdk.Setup{Config: []byte(step.table)})
		if got := fmt.Sprint(seen); err != nil || len(components) != 1 || got != step.want {
			t.Errorf("%s gave %s, %v; want %s", step.table, got, err, step.want)
		}
	}
}

func TestDefinitionReportsMistakesWithoutSecrets(t *testing.T) {
	for table, want := range map[string]string{
		`{"replica":2}`:                   `replica: unknown key; did you mean "replicas"?`,
		`{"replicas":0,"token":"bad\"1"}`: "replicas: must be at least 1\ntoken: (secret) is malformed",
	} {
		_, err := vault(nil).Describe(t.Context(), &sdk.Setup{Config: []byte(table)})
		if problems, ok := errors.AsType[sdk.Problems](err); !ok || problems.Error() != want {
			t.Errorf("%s gave %v; want the problems %s", table, err, want)
		}
	}
	_, err := vault(nil).Describe(t.Context(), &sdk.Setup{Config: []byte(`{"token":"refused"}`)})
	if fmt.Sprint(err) != "cannot use (secret)" {
		t.Errorf("got %v", err)
	}
}
