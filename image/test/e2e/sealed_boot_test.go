//go:build e2e

package e2e

import (
	"testing"
)

func TestSealedBoot(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard+noKubernetes)
	w.build(t, "board.img", "--boot-key", "boot.key")
	on := w.newBox(t, "board.img").powerOn(t)
	t.Log(on.run(t, "keelson wait; keelson status; cat /proc/cmdline /run/keelson-boot/*; dmsetup status"))
	on.shutDown(t)
}
