package coreaddons

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestWhatNodesMustAgreeOnIsDeclared(t *testing.T) {
	api := API{Cluster: memhost.DefaultBoard().Cluster}
	api.Cluster.Endpoint = "198.51.100.1:6443"
	dns, err := CoreDNS{
		API: api, Image: "example.com/coredns:v1.12.1",
		Config: CoreDNSConfig{Upstreams: []netip.Addr{netip.MustParseAddr("198.51.100.53")}},
	}.Component()
	if err != nil {
		t.Fatal(err)
	}
	proxy := KubeProxy{
		API: api, Image: "example.com/kube-proxy:v1.34.2", Config: sdk.Object{"mode": "ipvs"},
	}.Component(&sdk.Setup{Root: t.TempDir()})
	declared, err := json.Marshal([][]sdk.Object{dns.Objects, proxy.Objects})
	for _, want := range []string{
		`addon-version":"1.12.1"`, `addon-version":"1.34.2"`, "forward . 198.51.100.53", "mode: ipvs",
	} {
		if !strings.Contains(string(declared), want) {
			t.Errorf("the declared objects lack %s (%v)", want, err)
		}
	}
}
