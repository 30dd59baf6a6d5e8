//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

// withClaim returns the options for an add-on whose claim has a volume waiting, if it names the class "local".
func withClaim(t *testing.T, class string) []string {
	manifests := scenario.File(t, "app.yaml", `
apiVersion: v1
kind: PersistentVolume
metadata: {name: cache}
spec: {storageClassName: local, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  hostPath: {path: /var/cache/app}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cache}
spec: {storageClassName: `+class+`, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`)
	board := scenario.File(t, "board.toml", "[plugins.upgrade]\nsettle = '1s'\ntrial = '150s'\n")
	return []string{"--config", board, "--add", manifests + ":" + filepath.Join(sdk.ManifestsDir, "app", "app.yaml")}
}

// TestSafeAReleaseMendsABrokenAddOn starts from an image whose add-on never gets ready.
func TestSafeAReleaseMendsABrokenAddOn(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	u := upgradable{releases: scenario.NewReleases(t, lab)}
	u.Node = scenario.Up(t, lab, "n1", u.releases.Options("1.9", withClaim(t, "lcoal")...)...)
	u.releases.ServeTo(t, u.Node)
	mended := u.release(t, "1.10", withClaim(t, "local")...)
	u.Wait(t, sdk.ClusterDNS)
	u.Await(t, "the add-on to be stuck", "keelson why app | grep 'there is no StorageClass lcoal'")

	u.start(t, mended)
	u.AwaitUpgrade(t, "1.10", upgrade.Committed)
	u.wantCommitted(t, "b", "1.10")
	t.Log(u.Shell(t, "keelson wait --timeout 90s || { keelson status; exit 1; }"))
	const claim = "kubectl get pvc cache --output=jsonpath='{.spec.storageClassName} {.status.phase}'"
	wantOutput(t, u.Node, claim, "local Bound")
}
