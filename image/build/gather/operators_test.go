package gather_test

import (
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/sdk/manifest"
)

func TestOperatorImages(t *testing.T) {
	crd := func(field string) string {
		return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: brokers.a.io},
			spec: {group: a.io, names: {kind: Broker}, versions: [{name: v1, schema: {openAPIV3Schema: {
			properties: {spec: {properties: {` + field + `}}}}}}]}}`
	}
	const withDefault = `
---
{apiVersion: v1, kind: Pod, metadata: {name: operator}, spec: {containers: [{name: a, image: "a/operator:1",
  env: [{name: DEFAULT_BROKER_IMAGE, value: "a/broker:3"}]}]}}`
	for name, test := range map[string]struct {
		operator, spec string
		listed         []string
		// want has a "?" for each problem.
		want string
	}{
		"named":                 {crd("image: {}"), "image: a/broker:1", nil, "a/broker:1"},
		"the CRD's default":     {crd("image: {default: 'a/broker:2'}"), "", nil, "a/broker:2"},
		"a variable's default":  {crd("image: {}") + withDefault, "", nil, "a/broker:3"},
		"compiled in":           {crd("image: {}"), "", nil, "?"},
		"compiled in, listed":   {crd("image: {}"), "", []string{"a/broker:4"}, ""},
		"runs no image":         {crd("size: {}"), "", nil, ""},
		"no tag":                {crd("image: {}"), "image: a/broker", []string{"a/other:1"}, "a/broker?"},
		"no tag, listed":        {crd("image: {}"), "image: a/broker", []string{"docker.io/a/broker:5"}, ""},
		"always pulled, listed": {crd(""), "image: a/b:1, imagePullPolicy: Always", []string{"a/b:1"}, "a/b:1?"},
	} {
		operator := manifest.MustParse("f", []byte(strings.ReplaceAll(test.operator, "\t", " ")))
		const head = "apiVersion: a.io/v1\nkind: Broker\nmetadata: {name: b}\n"
		broker := manifest.MustParse("f", []byte(head+"spec: {"+test.spec+"}"))
		var got []string
		for _, likely := range gather.OperatorImages([]gather.Folder{
			{Name: "operator", Objects: operator, Images: manifest.Images(operator)},
			{Name: "broker", Objects: broker, Images: test.listed},
		}) {
			if likely.Problem != "" {
				likely.Image += "?"
			}
			got = append(got, likely.Image)
		}
		if !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
