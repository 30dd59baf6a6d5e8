//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// TestEngineSite grows one node into a site of every role, under each engine that can.
func TestEngineSite(t *testing.T) {
	scenario.Soak(t)
	for _, e := range engines() {
		if e.sites {
			t.Run(e.name, e.growsIntoASite)
		}
	}
}

func (e engineUnderTest) growsIntoASite(t *testing.T) {
	lab, options := scenario.NewLab(t), append(e.options(t, "[plugins.kube-vip]\n"), scenario.WithKubeVIP(t)...)
	a := scenario.Up(t, lab, "a", options...)
	a.Wait(t)
	id := a.Shell(t, clusterID)
	scenario.Step(t, "it gains an endpoint and keeps its objects", func(t *testing.T) {
		a.Shell(t, "kubectl create configmap alone")
		send(t, a, "cluster.endpoint = '"+floating+"'\n", dropInFile)
		a.Run(t, "keelson", "reload")
		awaitMembers(t, a, "a:control-plane+")
		a.Await(t, "the endpoint", "kubectl --server=https://"+floating+" --request-timeout=3s get configmap alone")
		wantCluster(t, a, id)
	})
	invited := func(name, role string, init osimage.Init) scenario.Node {
		dropIn := scenario.File(t, name+".toml", a.Shell(t, "keelson cluster invite --role "+role))
		return scenario.Up(t, lab, name, slices.Concat(options, []string{
			"--init", string(init), "--add", dropIn + ":" + dropInFile,
		})...)
	}
	w, x, b := invited("w", "witness", osimage.Systemd), invited("x", "worker", osimage.OpenRC),
		invited("b", "control-plane", osimage.Systemd)
	scenario.Step(t, "the invited join", func(t *testing.T) {
		waitForAll(t, a, w, x, b)
		awaitMembers(t, b, "a:control-plane+ b:control-plane+ w:witness+ x:worker")
		b.Shell(t, "kubectl get configmap alone")
	})
	scenario.Step(t, "the founder is lost and removed", func(t *testing.T) {
		scenario.Must(t, x.Rig.Down(t.Context()))
		a.Cut(t)
		b.Await(t, "a write", "kubectl --request-timeout=3s create configmap without-a-$$")
		b.Shell(t, "keelson cluster remove-member a; keelson cluster remove-member x")
	})
	scenario.Step(t, "the witness leaves", func(t *testing.T) {
		rebootedBy(t, w, "keelson cluster leave")
		awaitMembers(t, b, "b:control-plane+")
	})
}
