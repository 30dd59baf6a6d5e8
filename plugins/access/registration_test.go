package access

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	registrationName = "access-registration"
	dropped          = "/var/lib/fleet/join.yaml"
	whole            = `apiVersion: v1
kind: ConfigMap
metadata: {name: agent, namespace: fleet}
data:
  server: fleet.example.com
  site: hall-2
---
apiVersion: v1
kind: Namespace
metadata: {name: fleet}
`
)

// startRegistration runs meanwhile in place of each quiet period.
func startRegistration(t *testing.T, meanwhile func(*plugintest.Device)) *plugintest.Device {
	t.Helper()
	var device *plugintest.Device
	device = plugintest.Start(t, definition(func() <-chan time.Time {
		meanwhile(device)
		return time.After(0)
	}), fmt.Sprintf("registration = %q", dropped))
	return device
}

func registered(t *testing.T) *plugintest.Device {
	t.Helper()
	device := startRegistration(t, func(*plugintest.Device) {})
	device.Converge(registrationName)
	device.WriteFile(dropped, whole)
	addontest.WantUnready(t, device.Check(registrationName), "is not applied")
	writes := device.Converge(registrationName)
	if !slices.Equal(writes, []string{"apply Namespace fleet", "apply ConfigMap fleet/agent"}) {
		t.Fatalf("it did %q", writes)
	}
	return device
}

func agent() sdk.Ref { return addon.ConfigMap("fleet", "agent") }

func TestAFileCutAtAnyByteOrTakenAwayPrunesNothing(t *testing.T) {
	device := registered(t)
	wantAll := func(when string) {
		if len(device.Kube.Object(agent()).Object("data")) != 2 ||
			device.Kube.Object(sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: "fleet"}) == nil {
			t.Fatalf("%s, the cluster has %v", when, device.Kube.Objects())
		}
	}
	for size := range len(whole) + 1 {
		device.WriteFile(dropped, whole[:size])
		device.Apply(registrationName)
		wantAll(fmt.Sprintf("after %q", whole[:size]))
	}
	addontest.WantText(t, device.Kube.Object(agent()).String("data", "site"), "hall-2")
	if err := os.Remove(device.Path(dropped)); err != nil {
		t.Fatal(err)
	}
	device.Converge(registrationName)
	wantAll("with the file gone")
}

func TestAFileThatIsStillGrowingIsNotApplied(t *testing.T) {
	device := startRegistration(t, func(device *plugintest.Device) { device.WriteFile(dropped, whole) })
	device.WriteFile(dropped, whole[:90])
	device.Apply(registrationName)
	addontest.WantText(t, device.Kube.Object(agent()).String("data", "server"), "fleet.example.com")
}

func TestTheAgentsEditsStayAndDeletionsDoNot(t *testing.T) {
	device := registered(t)
	device.Kube.Edit(agent(), func(object sdk.Object) { object.Set("moved", "data", "site") })
	if writes := device.Converge(registrationName); len(writes) > 0 {
		t.Errorf("an edit was answered with %q", writes)
	}
	device.Kube.Drop(agent())
	addontest.WantText(t, fmt.Sprint(device.Converge(registrationName)), "apply ConfigMap")
}

func TestAFileThatAnyoneMayWriteIsRefused(t *testing.T) {
	device := startRegistration(t, func(*plugintest.Device) {})
	device.WriteFile(dropped, whole)
	if err := os.Chmod(device.Path(dropped), 0o666); err != nil {
		t.Fatal(err)
	}
	device.Apply(registrationName)
	addontest.WantUnready(t, device.Check(registrationName), "chmod o-w")
	if device.Kube.Object(agent()) != nil {
		t.Error("it was applied")
	}
}
