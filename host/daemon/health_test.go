package daemon_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

func TestAWorkerPublishesItsHealthAndThenRests(t *testing.T) {
	s := newSite(t)
	s.add("a", sdk.ControlPlane, "").expect("wait", 0)
	w := s.add("w", sdk.Worker, "hold = true")
	shows := func(status, message string) {
		w.eventually("the Node says "+message, func() bool {
			condition := s.get(nodeRef("w")).Condition(socket.ReadyCondition)
			return condition.String("status") == status && strings.Contains(condition.String("message"), message)
		})
	}
	shows("False", "waiting for")
	w.write(upgrade.ReleaseFile, `{"board": "gateway", "version": "2.1", "arch": "arm64"}`)
	w.reload("")
	shows("True", "ready")
	node := s.get(nodeRef("w"))
	if annotations := node.Object("metadata", "annotations"); annotations.String(socket.ReleaseAnnotation) != "2.1" ||
		annotations.String(socket.BoardAnnotation) != "gateway" || node.Condition("Ready") == nil {
		t.Errorf("the Node is %v", node)
	}

	s.setReady("w", "True") // which replaces all conditions
	shows("True", "ready")
	time.Sleep(time.Second) // for a write that is on its way
	before := s.versions(nodeRef("w"))
	w.expect("reload", 0)
	if time.Sleep(2 * time.Second); s.versions(nodeRef("w")) != before {
		t.Error("an idle node wrote to its Node")
	}
}

func TestTheUpgradeSocketOffersUpgradesOnly(t *testing.T) {
	d := newDevice(t, nil, "[plugins.files]\nkeep.a.content = 'a'\n")
	d.installFixture()
	d.write(upgrade.ReleaseFile, `{"board": "gateway", "version": "2.1", "arch": "arm64"}`)
	d.boot()
	d.expect("wait", 0)
	client := socket.Client(d.path(socket.Path))
	if device, err := client.Device(t.Context()); err != nil ||
		device != (socket.Device{Board: "gateway", Arch: "arm64", Ready: true, Summary: "ready"}) {
		t.Errorf("the device is %+v (%v)", device, err)
	}
	if _, err := client.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "[plugins.upgrade]") {
		t.Errorf("without an upgrade plugin, got %v", err)
	}
	if _, err := client.Start(t.Context(), upgrade.Request{Version: "3", URL: "/media/release"}); err == nil ||
		!strings.Contains(err.Error(), "must begin with http") {
		t.Errorf("for a file of the device, got %v", err)
	}
	if _, err := control.Kubeconfig.Do(t.Context(), control.Client(client), 0); err == nil ||
		!strings.Contains(err.Error(), "does not know") {
		t.Errorf("for an operator's call, got %v", err)
	}
	for path, want := range map[string]os.FileMode{sdk.RunDir: 0o700, socket.Dir: 0o755, socket.Path: 0o666} {
		if info, err := os.Stat(d.path(path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v (%v)", path, info, err)
		}
	}
}

func TestATrialNeedsNoPluginToBeKnown(t *testing.T) {
	d := newDevice(t, nil, "")
	d.write("/proc/cmdline", "ro keelson.slot=b keelson.trial=1800\n")
	d.boot()
	d.expect("wait", 0)
	wantOnTrial := func(want bool) {
		t.Helper()
		if device, err := socket.Client(d.path(socket.Path)).Device(t.Context()); err != nil || device.OnTrial != want {
			t.Errorf("the device is %+v (%v)", device, err)
		}
	}
	wantOnTrial(true)
	d.write(sdk.CommittedFile, "")
	wantOnTrial(false)
}
