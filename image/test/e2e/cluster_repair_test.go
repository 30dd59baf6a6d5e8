//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

func TestClusterIsRepaired(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "a=control-plane", "b=control-plane", "w=witness")
	a, b, w := s.up(t, "a", osimage.Systemd), s.up(t, "b", osimage.OpenRC), s.up(t, "w", osimage.Systemd)
	waitForAll(t, a, b, w)
	id := a.Shell(t, clusterID)

	scenario.Step(t, "what would lose the quorum is refused", func(t *testing.T) {
		scenario.Must(t, w.Rig.Down(t.Context()))
		wantRefused(t, b, "keelson cluster leave", "would lose its quorum")
		wantRefused(t, a, "keelson cluster restore --survivor", "is running")
	})
	scenario.Step(t, "a new witness takes the old one's place, though its join is cut", func(t *testing.T) {
		w = s.up(t, "w", osimage.OpenRC)
		w.Shell(t, "until grep -qs initialCluster /var/lib/keelson/kubeadm/membership.json; do sleep 0.02; done")
		w.Cut(t)
		t.Log(a.Await(t, "the members", "keelson cluster members"))
		w.Up(t)
		waitForAll(t, w)
		awaitMembers(t, a, twoAndAWitness)
		wantIdleWitness(t, a)
	})
	scenario.Step(t, "the survivor of a lost quorum is brought back", func(t *testing.T) {
		b.Await(t, "a write", "kubectl create configmap kept --dry-run=client --output=json | "+
			"kubectl --server=https://127.0.0.1:6443 apply --filename=-")
		scenario.Must(t, s.lab.Command(t.Context(), "cut", "a", "w").Run())
		wantRefused(t, b, "keelson cluster remove-member a", "restore --survivor")
		rebootedBy(t, b, "keelson cluster restore --survivor")
		b.Wait(t, "kubernetes-api")
		b.Shell(t, "keelson cluster remove-member a; keelson cluster remove-member w")
		wantCluster(t, b, id)
		awaitMembers(t, b, "b:control-plane+")
		b.Shell(t, "kubectl get configmap kept; ls /var/lib/etcd/.set-aside/before-restore-*/member/snap/db")
	})
	scenario.Step(t, "the founder is reset, and joins the survivor", func(t *testing.T) {
		a.Up(t)
		a.Status(t)
		rebootedBy(t, a, "keelson wait kubelet; keelson reset --yes")
		wantCluster(t, a, id)
		awaitMembers(t, b, "a:control-plane+ b:control-plane+")
	})
	scenario.Step(t, "a cold start is staggered", func(t *testing.T) {
		send(t, b, `plugins.kubeadm.site.start_delay = "15s"`, bootstrap.DropInDir+"/stagger.toml")
		scenario.Must(t, s.lab.Command(t.Context(), "cut", "a", "b").Run())
		a.Up(t)
		b.Up(t)
		awaitStatusText(t, b, "the start delay to pass")
		wantCluster(t, b, id)
		wantCluster(t, a, id)
	})
}
