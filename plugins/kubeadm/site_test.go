package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// testSite runs the real kubeadm and etcd, on loopback addresses of its own.
// Its API server is a stand-in that only names the founder.
type testSite struct {
	t        *testing.T
	api      *httptest.Server
	dropIns  map[string]bootstrap.DropIn
	subnet   string
	machines byte
}

// testNode is one device of a testSite.
type testNode struct {
	*plugintest.Device
	t        *testing.T
	address  netip.Addr
	table    string
	stopEtcd func()
}

func newTestSite(t *testing.T) *testSite {
	t.Helper()
	s := &testSite{
		t: t, dropIns: map[string]bootstrap.DropIn{}, subnet: fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250)),
	}
	s.api = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"endpoints": [{"addresses": ["%s1", "%[1]s2"]}]}`, s.subnet)
	}))
	endpoint := s.api.Listener.Addr().String()
	// Until serveAPI, connections are refused.
	must(t, s.api.Listener.Close())
	dropIns, err := bootstrap.Plan{Engine: engineName, Endpoint: endpoint, Nodes: []bootstrap.PlannedNode{
		{Name: "a", Role: sdk.ControlPlane}, {Name: "b", Role: sdk.ControlPlane},
		{Name: "w", Role: sdk.Witness}, {Name: "x", Role: sdk.Worker},
	}}.DropIns(time.Now())
	must(t, err)
	for _, dropIn := range dropIns {
		s.dropIns[dropIn.Name] = dropIn
	}
	return s
}

func (s *testSite) serveAPI(founder *testNode) {
	pair, err := tls.LoadX509KeyPair(founder.Path(pkiDir+"/apiserver.crt"), founder.Path(pkiDir+"/apiserver.key"))
	must(s.t, err)
	s.api.Listener, err = net.Listen("tcp", s.dropIns["a"].Cluster.Endpoint)
	must(s.t, err)
	s.api.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	s.api.Config.ErrorLog = log.New(s.t.Output(), "", 0)
	s.api.StartTLS()
	s.t.Cleanup(s.api.Close)
}

// blank returns a device that has no drop-in.
func (s *testSite) blank(name string) *testNode {
	s.machines++
	n := &testNode{Device: newDevice(s.t), t: s.t, address: netip.MustParseAddr(fmt.Sprint(s.subnet, s.machines))}
	editNode(s.t, n.Device, func(node *sdk.NodeFacts) { node.Name, node.Address = name, n.address })
	// Outside the root, since the kit would take etcd's writes for the plugin's.
	must(s.t, os.MkdirAll(n.Path("/var/lib"), 0o755))
	must(s.t, os.Symlink(s.t.TempDir(), n.Path(etcdDir)))
	n.Services.SetStatus(kubeletService, sdk.ServiceStatus{})
	n.Describe("")
	return n
}

func (s *testSite) node(name string) *testNode {
	n := s.blank(name)
	n.give(s.dropIns[name], "founder_wait = '0s'")
	return n
}

func (n *testNode) give(dropIn bootstrap.DropIn, settings string) {
	content, err := dropIn.Marshal()
	must(n.t, err)
	n.WriteFile(bootstrap.DropInDir+"/site.toml", string(content))
	_, table, _ := strings.Cut(strings.ReplaceAll(string(content), "plugins.kubeadm.", ""), "[site]\n")
	n.table = "[site]\n" + settings + "\n" + table
	n.Board.Node.Role, n.Board.Cluster.Endpoint = dropIn.Role, dropIn.Cluster.Endpoint
	n.Describe(n.table)
}

// reboot does to the device what a power cut would.
func (n *testNode) reboot() {
	if n.stopEtcd != nil {
		n.stopEtcd()
	}
	must(n.t, os.RemoveAll(n.Path(sdk.RunDir)))
	if _, err := os.Stat(n.Path(bootstrap.DropInDir + "/site.toml")); err != nil {
		n.table, n.Board.Node.Role, n.Board.Cluster.Endpoint = "", sdk.ControlPlane, ""
	}
	n.Describe(n.table)
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// settle applies components until each is ready.
func (n *testNode) settle(names ...string) {
	n.t.Helper()
	for _, name := range names {
		if name == filesName {
			n.makeFiles()
			continue
		}
		eventually(n.t, func() error {
			if err := n.TryApply(name); err != nil {
				return err
			}
			if status, err := n.TryCheck(name); !status.Ready {
				if strings.Contains(status.Message, "cluster found") { // most tests boot the founder on its own
					n.Run("cluster", "found", "--yes")
				}
				return fmt.Errorf("%s: %s (%w)", name, status.Message, err)
			}
			return nil
		})
	}
}

// standIn is the address that kubeadm is told, since it refuses a loopback one.
const standIn = "192.0.2.77"

func (n *testNode) makeFiles() {
	moveTo(n.t, n.Device, standIn)
	n.Apply(filesName)
	moveTo(n.t, n.Device, n.address.String())
	issuer, err := etcdCA().load(n.Path(pkiDir))
	must(n.t, err)
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		IPAddresses: []net.IP{n.address.AsSlice(), net.IPv4(127, 0, 0, 1)},
		NotBefore:   issuer.Leaf.NotBefore, NotAfter: issuer.Leaf.NotAfter,
	}, &issuer)
	must(n.t, err)
	for _, name := range []string{"/etcd/server", "/etcd/peer"} {
		n.WriteFile(pkiDir+name+".crt", string(certificate))
		n.WriteFile(pkiDir+name+".key", string(key))
	}
}

func (n *testNode) wantWait(name, what string) {
	n.t.Helper()
	n.Apply(name)
	if status := n.Check(name); status.Ready || !strings.Contains(status.Message, what) {
		n.t.Fatalf("want %s to wait for %q, got %+v", name, what, status)
	}
}

// etcdArgs are the static pod's, without the ports that all nodes would share.
func (n *testNode) etcdArgs() (args []string) {
	n.settle(apiPodsName)
	pod := manifest.MustParse("etcd", []byte(n.ReadFile(staticPodDir+"/etcd.yaml")))[0]
	for _, arg := range manifest.Containers(pod)[0].Strings("command")[1:] {
		if !strings.HasPrefix(arg, "--listen-metrics-urls") {
			args = append(args, strings.NewReplacer("https://127.0.0.1:2379,", "", standIn, n.address.String(), "="+etcdDir,
				"="+n.Path(etcdDir)).Replace(arg))
		}
	}
	return args
}

func (n *testNode) startEtcd() {
	ctx, cancel := context.WithCancel(n.t.Context())
	command := exec.CommandContext(ctx, program(n.t, "etcd"), append(n.etcdArgs(), "--log-level=error")...)
	command.Stderr = n.t.Output()
	must(n.t, command.Start())
	n.stopEtcd = func() {
		cancel()
		_ = command.Wait()
	}
	n.t.Cleanup(n.stopEtcd)
}

// boot takes a node as far as a vote in etcd.
func (n *testNode) boot() *testNode {
	n.t.Helper()
	n.settle(membershipName, filesName)
	if n.Board.Cluster.Endpoint == "" {
		n.startEtcd()
	} else {
		n.settle(learnerName)
		n.startEtcd()
		n.settle(voteName)
	}
	n.settle(etcdMemberName)
	return n
}

func (n *testNode) leave() {
	n.Run("cluster", "leave")
	eventually(n.t, func() error {
		applyErr := n.TryApply(voteName)
		_, err := os.Stat(n.Path(disk().ChangeFile()))
		return errors.Join(applyErr, err)
	})
}

func (n *testNode) wantMembers(want string) {
	n.t.Helper()
	eventually(n.t, func() error {
		q, err := localQuorum(n.t.Context(), n.Host())
		var got []string
		for _, address := range q.List.Addresses(netip.Addr{}) {
			for _, m := range q.List {
				if m.Address() == address {
					got = append(got, m.Name+map[bool]string{true: "?"}[m.IsLearner])
				}
			}
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("the members are %q, want %q (%w)", got, want, err)
		}
		return nil
	})
}

func (n *testNode) wantRefused(want, command string, args ...string) {
	n.t.Helper()
	if err := n.TryRun("", command, args...).Err; err == nil || !strings.Contains(err.Error(), want) {
		n.t.Fatalf("%s %q: want a refusal with %q, got %v", command, args, want, err)
	}
}
