package addon_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

const upstream = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: default}
spec:
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]},
              {matchExpressions: [{key: b, operator: Exists}]}]
      containers:
      - name: app
        image: example.com:5000/app:snapshot-thick
        imagePullPolicy: Always
        command: [app, --helper-image, example.com/helper:v1]
        env: [{name: TOOL_IMAGE, value: example.com/tool:v2}]
`

func workload() sdk.Ref { return sdk.DeploymentReady("default", "app").Object }

func describe(setup *sdk.Setup, c addon.Config) ([]sdk.Component, error) {
	component := sdk.Component{Name: "app"}
	release, err := c.Open(setup, "app")
	if err != nil {
		return addon.Failed(err, component)
	}
	objects, err := release.Read("app.yaml")
	if err == nil {
		addon.PinTags(objects, release.Version.Tag())
		objects, err = release.Finish(objects)
	}
	if err != nil {
		return addon.Failed(err, component)
	}
	component.Images = addon.Images(objects)
	component.Render = func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
		return objects, release.Gate(ctx, host, workload())
	}
	return []sdk.Component{component}, nil
}

func carrying(t *testing.T, versions ...string) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, sdk.Definition[addon.Config]{Name: "app", Components: describe})
	for _, version := range versions {
		device.WriteFile(sdk.ManifestsDir+"/app/"+version+"/app.yaml", upstream)
	}
	return device
}

func TestTheNewestReleaseIsPinnedAndNeverPulled(t *testing.T) {
	device := carrying(t, "1.9.0", "1.10.0", "1.11.0.orig")
	images := device.Describe("")[0].Images
	want := []string{"example.com/helper:v1", "example.com/tool:v2", "example.com:5000/app:v1.10.0-thick"}
	if !slices.Equal(images, want) {
		t.Errorf("the images are %q, want %q", images, want)
	}
	if policy := manifest.Containers(device.Render("app")[0])[0].String("imagePullPolicy"); policy != "IfNotPresent" {
		t.Errorf("the pull policy is %q", policy)
	}
}

func TestAnImageInAnArgumentCanBeReplaced(t *testing.T) {
	images := carrying(t, "1.0.0").Describe(`replace_images = {"example.com/helper" = "a.example/helper:v9"}`)[0].Images
	if !slices.Contains(images, "a.example/helper:v9") || slices.Contains(images, "example.com/helper:v1") {
		t.Errorf("the images are %q", images)
	}
}

func TestWhatIsAbsentMakesTheComponentInvalid(t *testing.T) {
	emptied := carrying(t)
	emptied.WriteFile(sdk.ManifestsDir+"/app/1.0.0/app.yaml", "")
	misnamed := carrying(t)
	misnamed.WriteFile(sdk.ManifestsDir+"/app/1.0.0/other.yaml", upstream)
	for want, invalid := range map[string]string{
		"no manifests for app":        carrying(t).Describe("")[0].Invalid,
		"one of 1.0.0, 1.1.0":         carrying(t, "1.1.0", "1.0.0").Describe(`version = "v2.0.0"`)[0].Invalid,
		"the file contains no object": emptied.Describe("")[0].Invalid,
		"app/1.0.0/app.yaml":          misnamed.Describe("")[0].Invalid,
	} {
		if !strings.Contains(invalid, want) {
			t.Errorf("it is invalid for %q, want %q", invalid, want)
		}
	}
}

func TestMistakesInTheTable(t *testing.T) {
	for config, want := range map[string]string{
		`version = "latest"`:    "version: ",
		`version = "1.0.0-rc1"`: "version: ",
		`patches = [{kind = "Deployment", name = "ap", merge = {spec = {replicas = 2}}}]`: "patches.0: " +
			"the manifests have no Deployment ap",
	} {
		_, err := carrying(t, "1.0.0").TryDescribe(config)
		addontest.WantError(t, err, want)
	}
}

func TestGate(t *testing.T) {
	for wanted, refusal := range map[string]string{
		"1.5.2": "", "1.5.3": "", "1.6.0": "", "2.0.1": "",
		"1.5.1": "cannot be downgraded", "1.4.9": "cannot be downgraded", "1.7.0": "a 1.6 release first",
		"2.1.0": "skip a minor",
	} {
		t.Run(wanted, func(t *testing.T) {
			device := carrying(t, "1.5.2", wanted)
			// The tag says nothing, so only the annotation can tell.
			device.Describe(`version = "1.5.2"` + "\n" + `replace_images = {"example.com:5000/app" = "a.example/app:ours"}`)
			device.Converge("app")
			device.Describe(`version = "` + wanted + `"`)
			err := device.TryApply("app")
			addontest.WantError(t, err, refusal)
			if writes := device.Writes(); err != nil && (len(writes) > 0 || !errors.Is(err, sdk.ErrPermanent)) {
				t.Errorf("the refusal %v wrote %q, or is not permanent", err, writes)
			}
		})
	}
}

func TestGateReadsTheTagOfWhatOthersInstalled(t *testing.T) {
	device := carrying(t, "1.7.0")
	device.Describe("")
	addontest.Put(device, "%s", strings.Replace(upstream, "snapshot-thick", "v1.5.0-hotfix-1", 1))
	addontest.WantError(t, device.TryApply("app"), "app 1.5.0 is installed")

	device.Kube.Drop(workload())
	device.Fail("Kube.Get", errors.New("no answer"))
	addontest.WantError(t, device.TryApply("app"), "no answer")
}

func TestEveryAlternativeKeepsOffTheWitness(t *testing.T) {
	object := manifest.MustParse("app.yaml", []byte(upstream))[0]
	addon.KeepOffWitness(object)
	terms := manifest.PodSpec(object).Objects("affinity", "nodeAffinity",
		"requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	if len(terms) != 2 {
		t.Fatalf("the terms are %v", terms)
	}
	for _, term := range terms {
		expressions := term.Objects("matchExpressions")
		if len(expressions) != 2 || expressions[1].String("key") != sdk.RoleLabel {
			t.Errorf("a term is %v", term)
		}
	}
}
