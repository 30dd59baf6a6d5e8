package timesync

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// device is at 192.0.2.10. Its chronyc and its peers are stand-ins; the scenarios run the real ones.
type device struct {
	*plugintest.Device
	t *testing.T

	mu         sync.Mutex
	up         time.Duration
	answers    []reading
	correction string
	sources    string
	told       string
}

func newDevice(t *testing.T, config string) *device {
	d := &device{t: t, correction: "0.000012000", answers: []reading{{address: loopback(), stratum: 15, local: true}}}
	d.Device = plugintest.New(t, definition(d, func() time.Duration { defer d.locked()(); return d.up }))
	d.Board.Cluster.Endpoint = "192.0.2.9:6443"
	d.Programs.Handle("chronyc", func(_ context.Context, program sdk.Program) ([]byte, error) {
		defer d.locked()()
		if !slices.Contains(program.Args, "tracking") {
			d.told = strings.Join(program.Args, "; ") + ";"
		}
		return fmt.Appendf(nil, "7F7F0101,,15,1798761600.0,%s,0,0,0,0,0,0,0,0,Normal\n%s", d.correction, d.sources), nil
	})
	d.WriteFile(pidFile, "41\n")
	d.Describe(config)
	return d
}

func (d *device) locked() func() { d.mu.Lock(); return d.mu.Unlock }

func (d *device) read(_ context.Context, nodes []netip.Addr) []reading {
	defer d.locked()()
	return where(d.answers, func(r reading) bool { return slices.Contains(nodes, r.address) })
}

func (d *device) change(change func()) { defer d.locked()(); change() }

func (d *device) follow(address string, stratum int, reach string) {
	d.change(func() { d.sources = fmt.Sprintf("^,*,%s,%d,6,%s,1,0.0,0.0,0.0\n", address, stratum, reach) })
}

// settle returns what chronyd was last told, and its files.
func (d *device) settle() string {
	d.t.Helper()
	d.Converge(name)
	defer d.locked()()
	return d.told + "\n" + d.ReadFile(serversFile) + d.ReadFile(peersFile)
}

// want takes a part that starts with "!" for one that must be absent.
func (d *device) want(text string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if bare, absent := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == absent {
			d.t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (d *device) status() string {
	status := d.Check(name)
	return status.Outputs[sdk.OutputDetail] + "\n" + strings.Join(status.Warnings, "\n")
}

func TestByDefaultNobodyIsAskedOrServed(t *testing.T) {
	d := newDevice(t, "")
	d.want(d.settle(), "deny all", "!allow", "!server ", "!orphan")
	if c := d.Component(name); !c.BestEffort || len(c.Needs)+len(c.After)+len(c.Before) > 0 {
		t.Errorf("a boot may wait for it, or it for the boot: %+v", c)
	}
	d.want(d.status(), "source none", "!set servers")
	d.change(func() { d.up += patience })
	d.want(d.status(), "nothing gives the time")
}

func TestServersAreTheConfiguredOnesOrDHCPs(t *testing.T) {
	d := newDevice(t, "")
	d.settle()
	d.WriteFile(networkManagerServers+"/eth0.sources", "server 198.51.100.1 iburst\nserver 0.0.0.0\nallow all\nserver\n")
	if !d.CheckIsDue(name) {
		t.Error("a new lease is not noticed")
	}
	d.want(d.settle(), "server 198.51.100.1 ", "!0.0.0.0", "!allow")

	d.Describe(`servers = [" NTP.Example.com ", "2001:DB8::1", "192.0.2.10"]`)
	d.want(d.settle(), "server ntp.example.com ", "server 2001:db8::1 ", "!198.51.100.1", "!192.0.2.10")
}

func TestDhcpcdsHookGivesALeasesServers(t *testing.T) {
	d := newDevice(t, "")
	hook, err := os.ReadFile("../../rootfs/usr/lib/dhcpcd/dhcpcd-hooks/70-keelson-time")
	must(t, err)
	lease := func(variables ...string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(string(hook), "/run/", d.Path("/run")+"/"))
		cmd.Env = append(variables, "ifname=eth0.dhcp", "PATH="+os.Getenv("PATH"))
		must(t, cmd.Run())
		return d.settle()
	}
	d.want(lease("if_up=true", "new_ntp_servers=198.51.100.1 198.51.100.2"),
		"server 198.51.100.1 ", "server 198.51.100.2 ")
	d.want(lease("if_up=false", "if_down=false"), "server 198.51.100.1 ")
	d.want(lease("if_up=false", "if_down=true"), "!server ")
}

func TestPeersComeFromTheConfigThePlanAndTheCluster(t *testing.T) {
	d := newDevice(t, `peers = ["192.0.2.10", "192.0.2.11"]`+"\n"+`servers = ["192.0.2.12"]`)
	d.Facts.SetOutput(knock.Component, knock.OutputPeers, "192.0.2.11 192.0.2.12")
	node := kubeobject.New("v1", "Node", "", "x", sdk.Object{"status": sdk.Object{"addresses": []sdk.Object{
		{"type": "Hostname", "address": "x"},
		{"type": "InternalIP", "address": "192.0.2.13"}, {"type": "InternalIP", "address": "2001:db8::13"},
	}}})
	d.Kube.Put(node)
	d.Converge("time-nodes")
	d.want(d.settle(), "deny all; allow 127.0.0.1; allow 192.0.2.11; allow 192.0.2.12; allow 192.0.2.13;\n", "!server ")

	d.Kube.Drop(node.Ref())
	d.Converge("time-nodes")
	d.want(d.settle(), "!192.0.2.13")
}

func TestANodeFollowsTheSiteBeforeItEntersOrphanMode(t *testing.T) {
	d := newDevice(t, `peers = ["192.0.2.11", "192.0.2.12"]`)
	d.Facts.DeleteOutput(sdk.Identity, sdk.OutputNodeAddress)
	d.change(func() {
		d.answers = append(d.answers, reading{netip.MustParseAddr("192.0.2.11"), 900 * day, int(settled), true})
	})
	d.want(d.settle(), "local stratum 15 ", "!orphan", "!allow", "server 192.0.2.11 ", "!192.0.2.12")

	d.Facts.SetOutput(sdk.Identity, sdk.OutputNodeAddress, "192.0.2.10")
	d.Facts.SetOutput(nodeclock.Component, nodeclock.OutputGuessed, "false")
	d.want(d.settle(), "local stratum 13 ", "!orphan", "allow 192.0.2.12")

	d.follow("192.0.2.11", int(settled), "7")
	d.want(d.settle(), "local stratum 12 orphan", "server 192.0.2.12 ")
	d.want(d.status(), "source node 192.0.2.11, offset -0.000012s")

	d.change(func() { d.sources = "" })
	d.want(d.settle(), "local stratum 12 orphan")
	d.WriteFile(pidFile, "42\n")
	d.want(d.settle(), "local stratum 13 ", "!orphan")
}

func TestTheStatusSaysWhatIsWrong(t *testing.T) {
	d := newDevice(t, `servers = ["ntp.example.com"]`)
	d.settle()
	d.follow("198.51.100.1", 2, "377")
	d.settle()
	d.change(func() { d.up += patience })
	d.want(d.status(), "source server 198.51.100.1", "!no time comes", "!off,")

	d.follow("198.51.100.1", 2, "0")
	d.change(func() { d.correction = "-3600.000000000" })
	d.want(d.status(), "source this node's own clock, offset +3600.000000s",
		"no time comes from ntp.example.com", "the clock is 1h0m0s off")
}

func TestMistakesInTheConfigAreNamed(t *testing.T) {
	d := newDevice(t, "")
	for config, want := range map[string]string{
		`servers = ["a.example", "ntp://b.example"]`:        "servers.1",
		`servers = ["a.example:123"]`:                       "leave out any port",
		`servers = ["a.example, b.example"]`:                "servers.0",
		`servers = ["a.example\nallow all"]`:                "servers.0",
		`servers = ["192.168.001.010"]`:                     "servers.0",
		`servers = [""]`:                                    "servers.0",
		`servers = [` + strings.Repeat(`"a",`, 17) + `]`:    "the limit is 16",
		`peers = ["0.0.0.0"]`:                               "peers.0",
		`peers = ["192.0.2.11", "192.0.2.0/24", "node-12"]`: "peers.1",
	} {
		_, err := d.TryDescribe(config)
		d.want(fmt.Sprint(err), want)
	}
}
