package kubeadm

import (
	"encoding/json"
	"fmt"
	"testing"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func TestControllersAreReadyOnlyWhileARunningProcessLeads(t *testing.T) {
	t.Parallel()
	device, d := plugintest.Start(t, New(), ""), newDriver(sdk.Board{}, defaults())
	write := func(name, holder string, second int) {
		device.Kube.Handle(election.LeasesPath+name, func(sdk.Request) ([]byte, error) {
			return json.Marshal(sdk.Object{"spec": sdk.Object{"holderIdentity": holder, "renewTime": fmt.Sprint(second)}})
		})
	}
	run := func(manager string) {
		device.Runtime.SetRunning(sdk.Container{ID: manager, Name: controllerManager, Namespace: systemNamespace},
			sdk.Container{ID: "s", Name: scheduler, Namespace: systemNamespace})
	}
	want := func(situation string, ready bool) {
		t.Helper()
		if status, err := d.checkControllers(t.Context(), device.Host()); err != nil || status.Ready != ready {
			t.Fatalf("%s: got %+v, %v", situation, status, err)
		}
	}
	run("first")
	if err := d.deadLeasesComponent().Apply(t.Context(), device.Host()); err != nil {
		t.Fatal(err)
	}
	write(controllerManager, "box_1", 1)
	write(scheduler, "box_s", 1)
	want("both took their leases since the API started", true)

	write(controllerManager, "box_1", 3)
	run("second")
	want("it renewed, crashed and was started again", false)
	write(scheduler, "box_s", 5)
	want("the successor waits out the lease", false)
	write(controllerManager, "box_2", 18)
	want("the successor has taken over", true)
}
