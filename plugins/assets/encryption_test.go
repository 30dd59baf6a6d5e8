package assets

import (
	"encoding/base64"
	"regexp"
	"testing"

	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/assetdir"
)

func TestBothAPIServersEncryptSecretsWithOneKey(t *testing.T) {
	d := newDevice(t).boot()
	read := func(name string) string { return d.ReadFile(assetdir.ImageDir + "/" + name) }
	const flag = "--encryption-provider-config=/etc/kubernetes/secrets/encryption.yaml"
	wantText(t, read(assetdir.Bootstrap+"/bootstrap-kube-apiserver.yaml"), flag)
	wantText(t, read(assetdir.Manifests+"/kube-apiserver.yaml"), flag)

	config := read(assetdir.TLS + "/encryption.yaml")
	// The first provider is the one that writes.
	if !regexp.MustCompile(`(?s)providers:\s+- secretbox:.*secret: "?\S{43}="?\s+- identity:`).MatchString(config) {
		t.Errorf("it does not write with a key of 32 bytes:\n%s", config)
	}
	for program, want := range map[string]string{
		assetdir.APIServer: config, assetdir.ControllerManager: "", assetdir.Scheduler: "",
	} {
		secret := manifest.MustParse(program, []byte(read(assetdir.Manifests+"/"+program+"-secret.yaml")))[0]
		if got := secret.String("data", "encryption.yaml"); got != base64.StdEncoding.EncodeToString([]byte(want)) {
			t.Errorf("the Secret of %s has %q", program, got)
		}
	}
	if d.render(); read(assetdir.TLS+"/encryption.yaml") == config {
		t.Error("two clusters have one key")
	}
}
