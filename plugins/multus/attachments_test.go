package multus

import (
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	attachmentsName = "multus-attachments"
	twoAttachments  = `
[[attachments]]
name = "lan"
config.type = "macvlan"
config.master = "{interface}"
config.mtu = 1400
config.ipam = { type = "static", routes = [{ gw = "{address}" }] }
[[attachments]]
name = "fast"
resource = "example.com/vf"
config.plugins = [{ type = "host-device", ipam.type = "dhcp" }]
`
)

func configOf(device *plugintest.Device, name string) string {
	return device.Kube.Object(attachment{Name: name}.ref()).String("spec", "config")
}

func TestAttachmentsFollowTheNodeAndWaitForTheirPlugins(t *testing.T) {
	device := describeOn(t, twoAttachments)
	device.Apply(attachmentsName)
	for _, plugin := range []string{"macvlan", "static", "host-device", "dhcp"} {
		addontest.WantUnready(t, device.Check(attachmentsName), "CNI plugin "+plugin)
		device.WriteFile("/usr/lib/cni/"+plugin, "a program")
	}
	device.WriteFile(linkDir+"/eth0/mtu", "1500")
	device.WriteFile(linkDir+`/odd"name/mtu`, "1500")
	device.Converge(attachmentsName)
	addontest.WantText(t, configOf(device, "lan"), `"gw":"192.0.2.10"`, `"master":"eth0"`, `"mtu":1400`, `"name":"lan"`)
	fast := device.Kube.Object(attachment{Name: "fast"}.ref())
	addontest.WantText(t, fast.String("metadata", "annotations", "k8s.v1.cni.cncf.io/resourceName"), "example.com/vf")

	device.Facts.SetNode(sdk.NodeFacts{Name: "node-1", Interface: `odd"name`})
	device.Converge(attachmentsName)
	addontest.WantText(t, configOf(device, "lan"), `"master":"odd\"name"`)

	device.Describe("")
	device.Converge(attachmentsName)
	if configOf(device, "lan") != "" {
		t.Error("the last attachments were not pruned")
	}
}

func TestInAClusterEachNodeHasItsOwnConfig(t *testing.T) {
	const file = localDir + "/keelson-lan.conf"
	device := describeOn(t, twoAttachments)
	device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2"})
	device.WriteFile(localDir+"/theirs.conf", "{}")
	device.Converge(localName)
	device.Apply(attachmentsName)
	if configOf(device, "lan") != "" || configOf(device, "fast") == "" {
		t.Errorf("the cluster has %q for lan and %q for fast", configOf(device, "lan"), configOf(device, "fast"))
	}
	addontest.WantText(t, device.ReadFile(file), `"gw":"192.0.2.10"`)

	device.Describe("")
	if writes := device.Converge(localName); !slices.Equal(writes, []string{"remove " + file}) {
		t.Errorf("dropping the attachments did %q", writes)
	}
}

func TestDHCPRunsOnlyWhereItIsUsed(t *testing.T) {
	if slices.Contains(describeOn(t, "").Names(), dhcpName) {
		t.Error("DHCP runs with no use for it")
	}
	device := describeOn(t, twoAttachments)
	device.Apply(dhcpName)
	addontest.WantUnready(t, device.Check(dhcpName), dhcpSocket)
	device.WriteFile(dhcpSocket, "")
	device.Converge(dhcpName)
}

func TestBadAttachmentsAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	const local = `config = {type = "macvlan", master = "{interface}"}`
	for list, reason := range map[string]string{
		`{name = "Lan", config.type = "x"}`:                    "attachments.0.name",
		`{name = "a", namespace = "-", config.type = "x"}`:     "attachments.0.namespace",
		`{name = "a", uplink = true, config.type = "macvlan"}`: "attachments.0.uplink",
		`{name = "a"}`: "needs a type",
		`{name = "a", config.plugins = [{type = "../x"}]}`:                          "needs a type",
		`{name = "a", config = {type = "x", y = "{ip}"}}`:                           "{ip} is not one of",
		`{name = "a", config = {type = "x", name = "{node}"}}`:                      "config.name",
		`{name = "a", config.type = "x"}, {name = "a", config.type = "y"}`:          "taken by an earlier",
		`{name = "a", ` + local + `}, {name = "a", namespace = "b", ` + local + `}`: "names of their own",
	} {
		addontest.WantRefusal(t, device, "attachments = ["+list+"]", reason)
	}
}
