package longhorn

import (
	"fmt"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
)

func TestTheWebInterfaceIsOffAndOtherwiseOnItsPodsLoopback(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		for config, replicas := range map[string]int64{"": 0, "ui = true": 1} {
			device := addontest.Start(t, New(), fmt.Sprintf("version = %q\n%s", version, config))
			ui := addon.Find(device.Render(name), "Deployment", uiName)
			if got := ui.Int("spec", "replicas"); got != replicas {
				t.Errorf("with %q it has %d replicas", config, got)
			}
			if address := addon.Env(ui, "LONGHORN_UI_PORT"); address != "127.0.0.1:8000" {
				t.Errorf("with %q it listens on %s", config, address)
			}
		}
	})
}

func selects(selector sdk.Object, labels map[string]string) bool {
	for key, value := range selector.Object("matchLabels") {
		if labels[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(selector.Objects("matchExpressions"), func(term sdk.Object) bool {
		value, has := labels[term.String("key")]
		return !has || (term.String("operator") == "In" && !slices.Contains(term.Strings("values"), value))
	})
}

// admits goes only by the peers that have a podSelector. A nil client is outside the namespace.
func admits(objects []sdk.Object, client, server map[string]string, port int) bool {
	isolated := false
	for _, object := range objects {
		if object.Ref().Kind != "NetworkPolicy" || !selects(object.Object("spec", "podSelector"), server) {
			continue
		}
		isolated = true
		for _, rule := range object.Objects("spec", "ingress") {
			ports, peers := rule.Objects("ports"), rule.Objects("from")
			hasPort := slices.ContainsFunc(ports, func(p sdk.Object) bool { return int(p.Int("port")) == port })
			hasPeer := client != nil &&
				slices.ContainsFunc(peers, func(p sdk.Object) bool {
					return p.Object("ipBlock") == nil && selects(p.Object("podSelector"), client)
				})
			if (hasPort || len(ports) == 0) && (hasPeer || len(peers) == 0) {
				return true
			}
		}
	}
	return !isolated
}

func TestOnlyLonghornReachesItsAPIs(t *testing.T) {
	// The manager gives its own pod the second label.
	manager := map[string]string{"app": "longhorn-manager", group + "/admission-webhook": "longhorn-admission-webhook"}
	instances := map[string]string{group + "/component": "instance-manager"}
	images := map[string]string{group + "/component": "backing-image-manager"}
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		objects := addontest.Start(t, New(), fmt.Sprintf("version = %q", version)).Render(name)
		for _, c := range []struct {
			client, server map[string]string
			port           int
			want           bool
		}{
			{nil, manager, 9500, false}, {nil, instances, 8500, false}, {nil, images, 8000, false},
			{nil, manager, 9502, true}, {manager, instances, 8500, true}, {instances, instances, 10000, true},
			{map[string]string{"app": "longhorn-csi-plugin"}, manager, 9500, true},
			{map[string]string{"app": uiName}, manager, 9500, true},
		} {
			if admits(objects, c.client, c.server, c.port) != c.want {
				t.Errorf("from %v to port %d of %v: want %t", c.client, c.port, c.server, c.want)
			}
		}
	})
}
