package controlplane_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
)

func TestWhichReleaseANodeMayTake(t *testing.T) {
	api := addon.Version{Major: 1, Minor: 34, Patch: 3}
	for _, c := range []struct {
		role           sdk.Role
		image, refusal string
	}{
		{sdk.ControlPlane, "1.34.0", ""},
		{sdk.ControlPlane, "v1.35.1+k3s1", ""},
		{sdk.ControlPlane, "1.33.9", "cannot go back to 1.33.9: use an image with 1.34 or 1.35"},
		{sdk.Witness, "1.36.0", "would skip a minor version: use an image with 1.35 first"},
		{sdk.ControlPlane, "2.34.0", "would skip"},
		{sdk.Worker, "1.34.9", ""},
		{sdk.Worker, "1.31.0", ""},
		{sdk.Worker, "1.30.9", "use an image with 1.31 to 1.34"},
		{sdk.Worker, "1.35.0", "ahead of the control plane's 1.34.3"},
	} {
		image, err := addon.ParseVersion(c.image)
		if err != nil {
			t.Fatal(err)
		}
		err = controlplane.CheckRelease(c.role, api, image)
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s to %s: got %v, want %q", c.role, c.image, err, c.refusal)
		}
	}
}
