package kubeadm

import (
	"os"
	"path"
	"testing"
	"time"
)

func TestARepairTakesNoSnapshotWhoseSecretsKeyWasDropped(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a").boot()
	old, err := readAuthorityFiles(n.Host())
	must(t, err)
	next, err := old.Successors(time.Now())
	must(t, err)
	reach := func(stage rotationStage) {
		for _, name := range []string{"ca.key", "ca.crt", "sa.key", "sa.pub"} {
			n.WriteFile(path.Join(pkiDir, name), bundleAt(stage, old[name], next[name]))
			n.WriteFile(path.Join(spareDir, name), bundleAt(stage, old[name], next[name]))
		}
	}
	reach(switching)
	n.askEtcd("put", "under the old key")
	n.snapshot()
	n.wantRepairedTo("under the old key")

	reach(dropping)
	n.askEtcd("put", "under the new key")
	dropped := n.snapshot()
	n.wantRepairedTo("under the new key")

	must(t, os.Remove(n.Path(dropped)))
	n.wantNoRepair()
}
