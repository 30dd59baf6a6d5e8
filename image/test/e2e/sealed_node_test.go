//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/lab/labimages"
)

// writeFromAPod has a pod log a name that it cannot look up.
const writeFromAPod = `export KUBECONFIG=/etc/kubernetes/admin.conf; kubectl get nodes --no-headers
	until kubectl run mark --restart=Never --image=` + labimages.ProbeImage + ` -- once ` + dataMarker + `
	do sleep 2; done
	until grep -rsh ` + dataMarker + ` /var/log/pods/default_mark_*; do sleep 2; done`

// TestSealedNode is the one with Kubernetes. The disk must show neither what a pod wrote nor the cluster's key.
func TestSealedNode(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard)
	w.nameFleetKey(t, "")
	w.build(t, "board.img", "--boot-key", "boot.key")
	w.shell(t, "truncate --size=8G board.img")
	b := w.newBox(t, "board.img")
	b.memory = "3G"
	on := b.powerOn(t)
	t.Log(on.run(t, `keelson wait --timeout 18m; echo "ready after $(cut -d. -f1 /proc/uptime) s"; keelson status`))
	on.want(t, sayProtections, secureAndVerified)
	on.want(t, writeFromAPod, `(?s) Ready .*`+dataMarker)
	clusterKey := on.run(t, "sync; sed -n 3p /etc/kubernetes/pki/ca.key")
	on.cut()
	w.wantSealed(t, b.disk, w.header(t, b.disk, "header"), dataMarker, clusterKey)
}
