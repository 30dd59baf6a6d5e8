// Package recipetest has the tests that every plugin made from an [addon.Recipe] must pass.
package recipetest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

// Recipe describes the plugin under test. The plugin and its component have the add-on's name.
type Recipe struct {
	Name string
	// Device returns an undescribed device that carries the manifests.
	Device   func(t *testing.T) *plugintest.Device
	Workload sdk.Ref
	// Config is added to every table.
	Config string
	// Images lists all that a version needs.
	Images func(version addon.Version) []string
	// OnWitness says that the add-on runs on a witness too.
	OnWitness bool
}

// Test runs the subtests.
func (r Recipe) Test(t *testing.T) {
	t.Helper()
	addontest.EachVersion(t, r.Name, func(t *testing.T, version addon.Version) {
		t.Run("needs no registry", func(t *testing.T) { r.testImages(t, version) })
		t.Run("witness", func(t *testing.T) { r.testWitness(t, version) })
		t.Run("patches", func(t *testing.T) { r.testPatches(t, version) })
		t.Run("no downgrade", func(t *testing.T) { r.testDowngrade(t, version) })
	})
	t.Run("absent manifests", func(t *testing.T) {
		invalid := r.describe(t, addon.Version{Major: 99}, "").Component(r.Name).Invalid
		addontest.WantText(t, invalid, r.Name+"/99.0.0")
	})
}

func (r Recipe) describe(t *testing.T, version addon.Version, more string) *plugintest.Device {
	t.Helper()
	device := r.Device(t)
	device.Describe(fmt.Sprintf("version = %q\n%s\n%s", version, r.Config, more))
	return device
}

func (r Recipe) workload(device *plugintest.Device) sdk.Object {
	return addon.Find(device.Render(r.Name), r.Workload.Kind, r.Workload.Name)
}

func (r Recipe) testImages(t *testing.T, version addon.Version) {
	t.Helper()
	device := r.describe(t, version, "")
	if got, want := device.Component(r.Name).Images, r.Images(version); !slices.Equal(got, want) {
		t.Errorf("the images are %q, want %q", got, want)
	}
	workload := r.workload(device)
	pinned := []sdk.Object{workload.Clone()}
	addon.PinTags(pinned, "pinned")
	if images := manifest.Images([]sdk.Object{workload}); !slices.Equal(images, manifest.Images(pinned)) {
		t.Errorf("one of %q has a floating tag", images)
	}
	for _, container := range manifest.Containers(workload) {
		if container.String("imagePullPolicy") == "Always" {
			t.Errorf("container %s would pull", container.String("name"))
		}
	}
}

func (r Recipe) testWitness(t *testing.T, version addon.Version) {
	t.Helper()
	device := r.describe(t, version, "")
	affinity, err := json.Marshal(manifest.PodSpec(r.workload(device)).Object("affinity"))
	podsGoThere := !strings.Contains(string(affinity), string(sdk.Witness))
	roles := device.Component(r.Name).Roles
	runsThere := len(roles) == 0 || slices.Contains(roles, sdk.Witness)
	if err != nil || podsGoThere != r.OnWitness || runsThere != r.OnWitness {
		t.Errorf("roles %v and affinity %s (%v); want it on a witness: %t", roles, affinity, err, r.OnWitness)
	}
}

func (r Recipe) testPatches(t *testing.T, version addon.Version) {
	t.Helper()
	patch := fmt.Sprintf("[[patches]]\nkind = %q\nname = %q\nmerge.spec.template.spec.priorityClassName = 'board'",
		r.Workload.Kind, r.Workload.Name)
	addontest.WantText(t, manifest.PodSpec(r.workload(r.describe(t, version, patch))).String("priorityClassName"), "board")
	addontest.WantRefusal(t, r.Device(t), "[[patches]]\nkind = 'Pod'\nname = 'absent'\nmerge.a = 1", "patches")
}

func (r Recipe) testDowngrade(t *testing.T, version addon.Version) {
	t.Helper()
	device := r.describe(t, version, "")
	device.Apply(r.Name)
	device.Kube.Edit(r.Workload, func(workload sdk.Object) {
		workload.Set("0.0.1", "metadata", "annotations", addon.VersionAnnotation)
	})
	device.Apply(r.Name) // from however far back
	device.Kube.Edit(r.Workload, func(workload sdk.Object) {
		workload.Set("99.0.0", "metadata", "annotations", addon.VersionAnnotation)
	})
	device.Writes()
	addontest.WantText(t, fmt.Sprint(device.TryApply(r.Name)), "cannot be downgraded")
	if writes := device.Writes(); len(writes) > 0 {
		t.Errorf("a refused version did %q", writes)
	}
}
