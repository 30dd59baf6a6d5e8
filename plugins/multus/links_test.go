package multus

import (
	"testing"

	"keelson.dev/keelson/sdk/addon/addontest"
)

func TestAnAttachmentIsReadyOnlyWhereItsInterfaceServes(t *testing.T) {
	for attachment, want := range map[string]string{
		`config = {type = "macvlan", master = "{interface}"}`:                  "",
		`config = {type = "macvlan", master = "lo"}`:                           "in place of lo",
		`config = {type = "macvlan"}`:                                          "",
		`config = {type = "macvlan", master = "net1", linkInContainer = true}`: "",
		`config = {type = "macvlan", master = "eth9"}`:                         "interface eth9, the master of attachment a",
		`config.plugins = [{type = "vlan", master = "eth9"}]`:                  "interface eth9",
		`config = {type = "macvlan", master = "eth1"}`:                         "eth1 is a port of a bridge",
		`config = {type = "vlan", master = "eth1"}`:                            "",
		`config = {type = "bridge", bridge = "{interface}"}`:                   "eth0 is not one",
		`config = {type = "bridge", bridge = "absent"}`:                        "",
		`config = {type = "bridge", bridge = "pods"}`:                          "",
		`uplink = true, config = {type = "bridge", bridge = "absent"}`:         "make it in [plugins.network]",
		`uplink = true, config = {type = "bridge", bridge = "pods"}`:           "a port to the LAN",
		`uplink = true, config = {type = "bridge", bridge = "lan"}`:            "",
	} {
		t.Run(attachment, func(t *testing.T) {
			device := describeOn(t, `attachments = [{name = "a", `+attachment+`}]`)
			for _, entry := range []string{
				"eth0/mtu", "eth1/brport", "lan/bridge", "lan/brif/eth1", "pods/bridge", "pods/brif/veth12ab",
			} {
				device.WriteFile(linkDir+"/"+entry, "")
			}
			if status := device.Check(linksName); want != "" {
				addontest.WantUnready(t, status, want)
			} else if !status.Ready {
				t.Error(status.Message)
			}
		})
	}
}
