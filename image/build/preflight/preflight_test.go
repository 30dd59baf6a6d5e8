package preflight

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

func TestObjectsAreRefusedWithFileAndLine(t *testing.T) {
	r := newRig(t, "refused")
	large := strings.Repeat("x", 1_600_000)
	must(t, os.WriteFile(r.dir+"/app/large.yaml", []byte(
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: large}, data: {a: "+large+"}} # want: Too long\n---\n"+
			"{apiVersion: example.com/v1, kind: Camera, metadata: {name: large}, spec: {url: "+large+"}}"+
			" # want: too large\n"), 0o644))
	err := r.check(t)
	r.wantAsCommented(t, err)
	if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "314159")) {
		t.Errorf("a Secret's value is shown: %v", err)
	}

	text, err := os.ReadFile(r.dir + "/app/builtin.yaml")
	must(t, err)
	must(t, os.WriteFile(r.dir+"/app/builtin.yaml", append([]byte("# A new line.\n"), text...), 0o644))
	r.wantAsCommented(t, r.check(t))
	if strings.Contains(r.progress.String(), apiServer) {
		t.Errorf("the same objects started a server again: %s", r.progress)
	}
}

func TestOrdinaryObjectsAndSettingsAreAccepted(t *testing.T) {
	r := newRig(t, "accepted")
	must(t, r.check(t))
	for _, kind := range []string{"VirtualMachine", "VirtualMachineSnapshot", "CiliumNetworkPolicy"} {
		if !strings.Contains(r.progress.String(), kind+" (") {
			t.Errorf("no note says that %s was not checked: %s", kind, r.progress)
		}
	}
}

func TestPodsAreCheckedAtTheDevicesLevels(t *testing.T) {
	r := newRig(t, "levels")
	r.wantAsCommented(t, r.check(t))
}

func TestK3sHasItsOwnKindsAndFlags(t *testing.T) {
	r := newRig(t, "k3s")
	r.wantAsCommented(t, r.check(t))
}

func TestSettingsAreRefusedWithFileAndLine(t *testing.T) {
	r := newRig(t, "settings")
	r.wantAsCommented(t, r.check(t))
}

func TestProgramsDoNotRunAsRoot(t *testing.T) {
	testenv.Root(t)
	private := t.TempDir() + "/id"
	must(t, os.WriteFile(private, []byte("#!/bin/sh\n/usr/bin/id -u\n"), 0o700))
	box, err := newSandbox(map[string]string{"id": private})
	must(t, err)
	defer box.remove()
	if said, _, err := box.run(t.Context(), "id"); said != "65534\n" {
		t.Errorf("it ran as %q (%v)", said, err)
	}
}
