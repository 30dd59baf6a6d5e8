//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// TestSafeSite has drop-ins with no addresses, as on a network with DHCP.
func TestSafeSite(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "a=control-plane", "b=control-plane", "w=witness")
	a, b := s.up(t, "a", osimage.OpenRC), s.up(t, "b", osimage.Systemd)
	awaitStatusText(t, a, "confirmation from w that the site is new")
	w := s.up(t, "w", osimage.OpenRC)
	waitForAll(t, a, b, w)
	id, token := a.Shell(t, clusterID), tokenOf(a.Shell(t, "cat "+dropInFile)).ID()
	secret := "kubectl --namespace=kube-system %s secret bootstrap-token-" + token

	scenario.Step(t, "no member listens for blank nodes", func(t *testing.T) {
		for _, node := range []scenario.Node{a, b, w} {
			wantOutput(t, node, "ss --no-header --listening --tcp --udp sport = :6442", "")
		}
	})
	scenario.Step(t, "the site's token expires", func(t *testing.T) {
		listed := "^" + token
		if a.Shell(t, "ls /sys/class/rtc 2>/dev/null || true") != "" { // or else it gets its end after a day
			listed += " +20[0-9]{2}-"
		}
		a.Shell(t, "keelson cluster tokens | grep -E '"+listed+"'")
		a.Shell(t, fmt.Sprintf(secret, "patch")+` --patch='{"stringData": {"expiration": "2020-01-01T00:00:00Z"}}'`)
		a.Await(t, "Kubernetes to delete it", fmt.Sprintf(secret, "get")+" --output=yaml | grep -q deletionTimestamp")
	})
	scenario.Step(t, "a wiped founder waits while its peers are off", func(t *testing.T) {
		scenario.Must(t, s.lab.Command(t.Context(), "cut", "a", "b", "w").Run())
		scenario.Must(t, a.Rig.Down(t.Context()))
		a = s.up(t, "a", osimage.OpenRC)
		awaitStatusText(t, a, "confirmation from b and w that the site is new")
	})
	scenario.Step(t, "it joins them once they are back", func(t *testing.T) {
		b.Up(t)
		w.Up(t)
		wantCluster(t, a, id)
		awaitMembers(t, a, twoAndAWitness)
	})
	scenario.Step(t, "its drop-in has not brought the token back", func(t *testing.T) {
		wantOutput(t, a, "keelson cluster tokens | grep -c "+token+" || true", "0")
	})
}
