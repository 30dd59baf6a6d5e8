package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

func contributed[S any](t *testing.T, device *plugintest.Device, capability string) S {
	t.Helper()
	settings, err := sdk.Contributed[S](t.Context(), device.Host(), capability)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestOneSettingReachesPullsAndImports(t *testing.T) {
	const (
		address = "http://fleet:p%40ss@proxy.example.com:3128"
		exempt  = "localhost,127.0.0.0/8,::1,10.244.0.0/16,10.96.0.0/12,.svc,.cluster.local,api.example.com,.lan"
	)
	device := plugintest.New(t, New())
	device.Board.Cluster.Endpoint = "api.example.com:6443"
	device.Describe(fmt.Sprintf("url = %q\nno_proxy = ['.lan', 'localhost']", address+"/"))
	want := importSettings{address, address, exempt}
	environment := contributed[sdk.RuntimeSettings](t, device, sdk.Runtime).Environment
	got := importSettings{environment["HTTP_PROXY"], environment["HTTPS_PROXY"], environment["NO_PROXY"]}
	if got != want {
		t.Errorf("containerd gets %+v", got)
	}
	const public = "http://proxy.example.com:3128"
	if got := contributed[importSettings](t, device, importProxy); got != (importSettings{public, public, exempt}) {
		t.Errorf("importers get %+v", got)
	}
	addontest.WantReady(t, device.Check("proxy"), "do not get the proxy's password")
}

func TestPodsReachALoopbackProxyByTheBridge(t *testing.T) {
	for table, want := range map[string]string{
		"url = 'http://127.0.0.1:5443'\nbridge_address = '169.254.100.1'": "http://169.254.100.1:5443",
		"url = 'http://localhost'\nbridge_address = '169.254.100.1'":      "http://169.254.100.1",
		"url = 'http://[::1]:5443'":                                       "",
	} {
		device := plugintest.Start(t, New(), table)
		got, warnings := contributed[importSettings](t, device, importProxy).HTTPSProxy, device.Check("proxy").Warnings
		if got != want || (len(warnings) > 0) != (want == "") {
			t.Errorf("importers get %q, with warnings %q, from:\n%s", got, warnings, table)
		}
	}
}

func TestNoRefusalQuotesThePassword(t *testing.T) {
	device := plugintest.New(t, New())
	for _, address := range []string{
		"u:hunter2@proxy:3128", "ftp://u:hunter2@proxy", "http://u:hunter2/x@proxy", "http://u:1/hunter2@proxy",
		"http://u:1#hunter2@proxy", "http://u:hunter2%zz@proxy", "http://u:hunter2@proxy:port", "http://u:hunter2@",
		"http://u:hunter2@proxy\n",
	} {
		_, err := device.TryDescribe(fmt.Sprintf("url = %q", address))
		if err == nil || strings.Contains(err.Error()+device.Log(), "hunter2") {
			t.Errorf("%q gave: %v", address, err)
		}
	}
	addontest.WantRefusal(t, device, `no_proxy = ["a,b"]`, "no_proxy.0")
	addontest.WantRefusal(t, device, `bridge_address = "127.0.0.1"`, "bridge_address")
}

// oneBridge stands in for the kernel; the end-to-end scenario uses the real one.
type oneBridge struct{ addresses []netlink.Addr }

func (b *oneBridge) LinkByName(string) (netlink.Link, error) {
	if len(b.addresses) == 0 {
		return nil, netlink.LinkNotFoundError{}
	}
	return &netlink.Bridge{}, nil
}

func (b *oneBridge) AddrList(netlink.Link, int) ([]netlink.Addr, error) {
	return slices.Clone(b.addresses), nil
}

func (b *oneBridge) AddrReplace(_ netlink.Link, address *netlink.Addr) error {
	b.addresses = append(b.addresses, *address)
	return nil
}

func (b *oneBridge) AddrDel(_ netlink.Link, address *netlink.Addr) error {
	b.addresses = slices.DeleteFunc(b.addresses, address.Equal)
	return nil
}

func TestTheBridgeKeepsOneFixedAddress(t *testing.T) {
	const component = "proxy-address"
	kernel := &oneBridge{}
	device := plugintest.Start(t, definition(kernel), `bridge_address = "169.254.100.1"`)
	device.Converge(component)
	gateway, err := netlink.ParseAddr("10.244.0.1/24")
	if err != nil {
		t.Fatal(err)
	}
	kernel.addresses = []netlink.Addr{*gateway}
	addontest.WantUnready(t, device.Check(component), "lacks the address")
	for _, address := range []string{"169.254.100.1", "169.254.100.2"} {
		device.Describe(fmt.Sprintf("bridge_address = %q", address))
		device.Converge(component)
		if got := fmt.Sprint(kernel.addresses); got != "[10.244.0.1/24 "+address+"/32 cni0:proxy]" {
			t.Errorf("the bridge has %s", got)
		}
	}
	device.Remove(component, sdk.Removal{})
	if got := fmt.Sprint(kernel.addresses); got != "[10.244.0.1/24]" {
		t.Errorf("the removal left %s", got)
	}
}

func TestNoProxyTakesOnlyWhatWouldMatch(t *testing.T) {
	for want, entries := range map[bool]string{
		true: "* .lan *.example.com example.com:8080 3com.com 10.0.0.0/8 10.0.0.1 10.0.0.1:80 fd00::/8 fd00::1 [fd00::1]:80",
		false: "10.0.0.0/33 10.0.0/8 10.0.0.300 10.* 192.168.*.* 10.0.0.1-10.0.0.9 " +
			"a.*.com http://a.com a.com/x a.com:http [fd00::1] .",
	} {
		for entry := range strings.FieldsSeq(entries) {
			if err := (config{NoProxy: []string{entry}}).Validate(); (err == nil) != want {
				t.Errorf("%s: got %v", entry, err)
			}
		}
	}
}
