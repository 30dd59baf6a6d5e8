package assets

import (
	"slices"
	"testing"

	"keelson.dev/keelson/sdk/private/assetdir"
)

func TestRenderedAssetsHaveTheSafeDefaults(t *testing.T) {
	d := newDevice(t).boot()
	for _, file := range []string{
		assetdir.Bootstrap + "/bootstrap-kube-apiserver.yaml", assetdir.Manifests + "/kube-apiserver.yaml",
	} {
		for _, flag := range []string{
			"--admission-control-config-file=", "--audit-policy-file=", "--kubelet-certificate-authority=",
		} {
			wantText(t, d.ReadFile(assetdir.ImageDir+"/"+file), flag)
		}
	}
	wantText(t, d.ReadFile(kubeletConfigFile), "kubeReserved:\n  memory:")
	if !slices.Contains(d.Names(), "pod-security-adoption") {
		t.Error("add-ons get no grants")
	}
	d.edit(assetdir.Bootstrap+"/bootstrap-kube-apiserver.yaml", "--admission-control-config-file=", "--v=")
	if d.Describe(""); slices.Contains(d.Names(), "pod-security-adoption") {
		t.Error("assets that enforce nothing have their namespaces labelled")
	}
}
