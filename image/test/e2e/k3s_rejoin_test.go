//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// TestEngineK3sRejoins has nodes come back that k3s would not take back by itself.
func TestEngineK3sRejoins(t *testing.T) {
	scenario.Soak(t)
	all := engines()
	k3s := all[slices.IndexFunc(all, func(e engineUnderTest) bool { return e.name == "k3s" })]
	lab, options := scenario.NewLab(t), append(k3s.options(t, "[plugins.kube-vip]\n"), scenario.WithKubeVIP(t)...)
	a := scenario.Up(t, lab, "a", options...)
	a.Wait(t)
	send(t, a, "cluster.endpoint = '"+floating+"'\n", dropInFile)
	a.Run(t, "keelson", "reload")
	awaitMembers(t, a, "a:control-plane+")
	a.Await(t, "the endpoint", "kubectl --server=https://"+floating+" --request-timeout=3s get nodes")
	id := a.Shell(t, clusterID)
	invited := func(name, role string) scenario.Node {
		dropIn := scenario.File(t, name+".toml", a.Shell(t, "keelson cluster invite --role "+role))
		own := []string{"--init", string(osimage.Systemd), "--add", dropIn + ":" + dropInFile}
		return scenario.Up(t, lab, name, slices.Concat(options, own)...)
	}
	w, x, b := invited("w", "witness"), invited("x", "worker"), invited("b", "control-plane")
	waitForAll(t, a, w, x, b)

	scenario.Step(t, "a worker starts without its token", func(t *testing.T) {
		b.Shell(t, `for id in $(keelson cluster tokens | awk 'NR > 1 {print $1}'); do keelson cluster revoke $id; done`)
		x.Reboot(t)
		x.Wait(t)
	})
	scenario.Step(t, "a founder that was removed joins again", func(t *testing.T) {
		a.Cut(t)
		b.Await(t, "a write", "kubectl --request-timeout=3s create configmap without-a-$$")
		b.Shell(t, "keelson cluster remove-member a")
		a.Up(t)
		awaitMembers(t, b, twoAndAWitness+" x:worker")
		a.Wait(t)
		wantCluster(t, a, id)
	})
}
