//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestSealedInstaller(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard+noKubernetes)
	w.nameFleetKey(t, `require = ["verified-root", "secure-boot", "encryption"]`)
	w.write(t, "sites.csv", "site,mac\nshop,52:54:00:12:34:56\n") // QEMU's own
	w.shell(t, `"$0" site new --config board.toml --csv sites.csv; truncate --size=4G target.img`)
	w.build(t, "stick.img", "--format", "installer", "--boot-key", "boot.key")
	b := w.newBox(t, "stick.img")
	b.disks = []string{"target.img"}
	on := b.powerOn(t)
	if said := on.await(t, "Installed on vdb|installer: (Stopped|Waiting)"); !strings.HasSuffix(said, "vdb") {
		t.Fatal(said)
	}
	on.awaitOff(t)
	longestLine := w.shell(t, `awk 'length > length(l) { l = $0 } END { print l }' sites/shop/shop.toml`)
	w.wantSealed(t, "target.img", w.header(t, "target.img", "header"), longestLine)

	b.disk, b.disks = "target.img", nil
	on = b.powerOn(t)
	on.want(t, "sha256sum /var/lib/keelson/config.d/site.toml", checksum(t, w.path("sites/shop/shop.toml")))
	on.want(t, protections, `verified root, Secure Boot, encryption \(sealed to the TPM and Secure Boot\)`)
}
