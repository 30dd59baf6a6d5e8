package upgrade

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func releaseWithSteps() upgrade.Release {
	r := release("2.0")
	r.Kubernetes, r.KubernetesSteps = "1.37.2", []string{"1.34.3", "1.35.4", "1.36.3", "1.37.2"}
	return r
}

func TestAReleaseWithStepsIsTakenFromAnyOfThem(t *testing.T) {
	t.Parallel()
	type failure struct {
		role   sdk.Role
		api    string
		phase  upgrade.Phase
		reason string
	}
	cases := map[string]failure{}
	for _, c := range []failure{
		{sdk.ControlPlane, "1.33.4", upgrade.Refused, "upgrades from 1.34 or later"},
		{sdk.ControlPlane, "1.34.1", upgrade.Rebooting, ""},
		{sdk.ControlPlane, "1.36.9", upgrade.Rebooting, ""},
		{sdk.ControlPlane, "1.38.0", upgrade.Refused, "cannot go back"},
		{sdk.Worker, "1.33.4", upgrade.Held, "is ahead of the control plane"},
		{sdk.Worker, "1.34.3", upgrade.Rebooting, ""},
		{sdk.Worker, "1.39.0", upgrade.Rebooting, ""},
	} {
		cases[fmt.Sprint(c.role, " under ", c.api)] = c
	}
	sideBySide(t, cases, func(t *testing.T, c failure) {
		n := newNode(t, "")
		n.Board.Node.Role = c.role
		n.setAPI(c.api)
		n.boot().start(n.serve("2.0", content(n.pack(releaseWithSteps()))))
		n.await(c.phase, c.reason)
	})
}

func TestADeviceThatKnowsNoStepsFindsNoSkipInTheManifest(t *testing.T) {
	head, err := artifact.ParseHead(newNode(t, "").pack(releaseWithSteps()))
	if err != nil {
		t.Fatal(err)
	}
	named, err := addon.ParseVersion(head.Manifest.Kubernetes)
	if err == nil {
		err = controlplane.CheckMove(addon.Version{Major: 1, Minor: 34, Patch: 3}, named)
	}
	if err != nil {
		t.Fatal(err)
	}
}
