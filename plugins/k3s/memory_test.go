package k3s

import (
	"strings"
	"testing"
)

func TestAnUpgradeAloneTakesNoMemoryFromPods(t *testing.T) {
	n := newNode(t, "")
	n.WriteFile(kubeletConfig, "# of a release that reserves nothing\n")
	if n.boot(); strings.Contains(n.ReadFile(kubeletConfig), "kubeReserved") {
		t.Error("the kubelet would reject pods that fitted")
	}
}
