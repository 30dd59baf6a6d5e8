//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/upgrade"
)

// TestAppThroughUpgrades has versions come from OS releases and from bundles in turn.
func TestAppThroughUpgrades(t *testing.T) {
	scenario.Soak(t)
	s, lab := newShop(t, fmt.Sprintf("plugins.obstacle = %q\n", buildObstacle(t))+upgradeBoard), scenario.NewLab(t)
	u := upgradable{releases: scenario.NewReleases(t, lab)}
	u.Node = scenario.Up(t, lab, "n1", u.releases.Options("1.0", s.freeze(t)...)...)
	u.releases.ServeTo(t, u.Node)
	release := func(t *testing.T, version string, v fixture.AppVersion) scenario.Release {
		scenario.Must(t, s.Edit(v))
		return u.release(t, version, s.freeze(t)...)
	}
	broken := release(t, "2.0", fixture.AppVersion{Layer: "2", Component: "version = '2.0'\n" + quickStall})
	fix := s.pack(t, fixture.AppVersion{Word: "fixed", Component: quickSettle}, "2.1", "own", "--from", broken.File)
	awaitShop(t, u.Node, "1.0 image ready", "one")
	u.Wait(t, "app-store")

	scenario.Step(t, "a release's broken app goes back to the last release's", func(t *testing.T) {
		u.start(t, broken, "--allow-stop")
		u.AwaitUpgrade(t, "2.0", upgrade.Committed)
		awaitShop(t, u.Node, "1.0 earlier-image ready", "one")
		t.Log(u.Shell(t, "keelson status | grep 'shop went back to 1.0, since 2.0 did not get ready'"))
		u.Wait(t)
	})
	scenario.Step(t, "a bundle takes its layers from the release", func(t *testing.T) {
		if info, err := os.Stat(fix); err != nil || info.Size() > 16<<10 {
			t.Fatalf("the bundle carries layers: %v", err)
		}
		installApp(t, u.Node, fix)
		awaitShop(t, u.Node, "2.1 bundle ready", "fixed")
	})
	newer := fixture.AppVersion{Word: "three", Layer: "3", Component: "version = '3.0'\n" + quickSettle}
	scenario.Step(t, "the bundle outlasts a fallback, and a new store for containerd", func(t *testing.T) {
		u.obstructNextTrial(t, s, newer)
		awaitShop(t, u.Node, "2.1 bundle ready", "fixed")
	})
	scenario.Step(t, "a release with a newer version wins, and can be rolled back to the bundle", func(t *testing.T) {
		u.Shell(t, "rm /var/lib/keelson/config.d/trial.toml; keelson reload")
		u.start(t, release(t, "4.0", newer), "--allow-stop")
		u.AwaitUpgrade(t, "4.0", upgrade.Committed)
		awaitShop(t, u.Node, "3.0 image ready", "three")
		wantOutput(t, u.Node, "timeout 120 keelson app rollback shop", "shop 2.1 is ready")
		awaitShop(t, u.Node, "2.1 bundle ready", "fixed")
	})
}

// obstructNextTrial has a release with this version of the app fall back, and containerd's store go meanwhile.
func (u upgradable) obstructNextTrial(t *testing.T, s shop, v fixture.AppVersion) {
	scenario.Must(t, s.Edit(v))
	options := s.freeze(t)
	board, err := os.ReadFile(options[1])
	scenario.Must(t, err)
	scenario.Must(t, os.WriteFile(options[1], append(board, "stuck = true\n"...), 0o644))
	stuck := u.release(t, "3.0", options...)
	u.Shell(t, `mkdir -p /var/lib/keelson/config.d
		echo "plugins.upgrade.trial = '12s'" >/var/lib/keelson/config.d/trial.toml; keelson reload`)
	u.start(t, stuck, "--allow-stop")
	// The obstacle keeps the kubelet from starting on trial, so no container holds the store.
	u.Await(t, "the trial", "grep -q keelson.trial /proc/cmdline && keelson wait runtime --timeout 5s")
	u.Shell(t, "systemctl stop keelson containerd; rm -rf /var/lib/containerd/*; sync -f /var")
	u.AwaitUpgrade(t, "3.0", upgrade.FellBack)
	u.Wait(t)
}
