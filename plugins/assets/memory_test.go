package assets

import (
	"strings"
	"testing"
)

func TestAnUpgradeAloneTakesNoMemoryFromPods(t *testing.T) {
	d := newDevice(t)
	d.WriteFile(kubeletConfigFile, "# of a release that reserves nothing\n")
	if d.boot(); strings.Contains(d.ReadFile(kubeletConfigFile), "kubeReserved") {
		t.Error("the kubelet would reject pods that fitted")
	}
}
