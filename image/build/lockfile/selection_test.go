package lockfile

import (
	"slices"
	"strings"
	"testing"
)

func TestASelectionNamesInputsAsUsersDo(t *testing.T) {
	inputs := Inputs{
		{Kind: Keelson, Name: "keelson"}, {Kind: Keelson, Name: "rootfs"},
		{Kind: Chart, Name: "broker"}, {Kind: Borrowed, Name: "charts.broker.values.0"},
		{Kind: Chart, Name: "broker-ui"}, {Kind: Manifest, Name: "cdi/operator.yaml"},
		{Kind: Deb, Name: "curl"}, {Kind: Deb, Name: "libcurl4"},
		{Kind: Image, Name: "docker.io/library/nginx:1"}, {Kind: Image, Name: "docker.io/library/nginx:latest"},
		{Kind: Image, Name: "docker.io/library/nginx-ui:1"},
	}
	for name, want := range map[string]string{
		"keelson":      "keelson rootfs",
		"broker":       "broker charts.broker.values.0",
		"cdi":          "cdi/operator.yaml",
		"curl":         "curl",
		"deb":          "curl libcurl4",
		"nginx":        "docker.io/library/nginx:1 docker.io/library/nginx:latest",
		"nginx:1":      "docker.io/library/nginx:1",
		"nginx:latest": "docker.io/library/nginx:latest",
		"":             "",
	} {
		var got []string
		for _, input := range inputs {
			if (Selection{name}).Has(input) {
				got = append(got, input.Name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %v, want %s", name, got, want)
		}
	}
	if got := (Selection{"curl", "crul"}).Unknown(inputs); !slices.Equal(got, []string{"crul"}) {
		t.Errorf("the unknown names are %v", got)
	}
}
