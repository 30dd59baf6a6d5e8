//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// TestSafeWorkerIsVerified also has the etcd of a lone node come onto the LAN.
func TestSafeWorkerIsVerified(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t)
	a := s.upWith(t, "a")
	x := s.upWith(t, "x", append(withRequiredDropIn(t), "--init", string(osimage.OpenRC))...)
	a.Wait(t)
	wantOutput(t, a, etcdSockets, onLoopback)
	send(t, a, `cluster.endpoint = "`+floating+`"`, endpointFile)
	a.Run(t, "keelson", "reload")
	a.Wait(t)
	if got := a.Shell(t, etcdSockets); got == onLoopback {
		t.Error("etcd is still on loopback alone")
	}
	send(t, x, a.Shell(t, "keelson cluster invite --role worker"), dropInFile)
	x.Run(t, "keelson", "reload")
	x.Wait(t)

	const verified = `pgrep -f 'kube-apiserver .*--kubelet-certificate-[a]uthority'
		kubectl get --raw /api/v1/nodes/x/proxy/healthz`
	within(t, a, verified)
	x.Shell(t, "cp /var/lib/kubelet/pki/kubelet.crt /run/before.crt; : >/var/lib/kubelet/pki/kubelet.crt")
	within(t, x, `cd /var/lib/kubelet/pki; test -s kubelet.crt; if cmp kubelet.crt /run/before.crt; then exit 1; fi
		curl -s --cacert /etc/kubernetes/pki/ca.crt https://$(hostname):10250/healthz`)
	within(t, a, verified)
}
