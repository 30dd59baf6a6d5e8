package k3s

import (
	"strings"
	"testing"
)

func TestTheAPIServerGetsThePolicyAndTheBoardsFlagsWin(t *testing.T) {
	n := newNode(t, "config = { kube-apiserver-arg = ['audit-log-maxsize=5'] }")
	n.WriteFile(configFile, "kube-apiserver-arg: audit-log-maxage=7\n")
	n.boot()
	own := n.dropIn(clusterDropIn)
	wantText(t, own, "kube-apiserver-arg+", "admission-control-config-file="+policyDir, "audit-policy-file="+policyDir)
	if strings.Contains(own, "maxsize") || strings.Contains(own, "maxage") {
		t.Errorf("the board's flags are overruled:\n%s", own)
	}
	wantText(t, n.dropIn(boardDropIn), "kube-apiserver-arg+")
	wantText(t, n.ReadFile(policyDir+"/keelson-admission.yaml"), "enforce: baseline")
	wantText(t, n.ReadFile(kubeletConfig), "kubeReserved:\n  memory:")

	n.configure("pod_security = 'privileged'")
	if n.boot(); strings.Contains(n.dropIn(clusterDropIn), "admission") {
		t.Error("baseline is still enforced")
	}
}
