package kubeadm

import (
	"path"
	"testing"
	"time"
)

func TestARepairTakesNoSnapshotWhoseSecretsKeyWasDropped(t *testing.T) {
	t.Parallel()
	for name, now := range map[string]rotationStage{"before the drop": switching, "after the drop": dropping} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTestSite(t).blank("a").boot()
			old, err := readAuthorityFiles(n.Host())
			must(t, err)
			next, err := old.Successors(time.Now())
			must(t, err)
			reach := func(stage rotationStage) {
				for _, file := range []string{"ca.key", "ca.crt", "sa.key", "sa.pub"} {
					n.WriteFile(path.Join(pkiDir, file), bundleAt(stage, old[file], next[file]))
					n.WriteFile(path.Join(backupDir, file), bundleAt(stage, old[file], next[file]))
				}
			}
			reach(switching)
			n.askEtcd("put", "under the old key")
			n.snapshot()
			if reach(now); now == dropping {
				n.wantNoRepair()
			} else {
				n.wantRepairedTo("under the old key")
			}
		})
	}
}
