//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const scannerBoard = fixture.DeviceBuild + `
[cluster]
engine = ""
[plugins.manifests]
enabled = false
`

// exposedWorkloads are in kube-system, where pods may use the host's ports and network.
const exposedWorkloads = `kubectl --namespace=kube-system create --filename=- <<'END'
apiVersion: v1
kind: Pod
metadata: {name: shop, labels: {app: shop}}
spec:
  automountServiceAccountToken: false
  containers:
  - {name: a, image: ` + labimages.ProbeImage + `, args: [serve, shop], ports: [{containerPort: 8080, hostPort: 8090}]}
---
apiVersion: v1
kind: Pod
metadata: {name: broker}
spec:
  hostNetwork: true
  containers: [{name: a, image: ` + labimages.ProbeImage + `, args: [serve, broker], ports: [{containerPort: 8080}]}]
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: LoadBalancer
  selector: {app: shop}
  clusterIP: 10.96.0.80
  externalIPs: [10.77.0.202]
  ports: [{port: 80, targetPort: 8080, nodePort: 30080}]
END
# What kube-vip does for a LoadBalancer.
kubectl --namespace=kube-system patch service shop --subresource=status \
	--patch '{"status": {"loadBalancer": {"ingress": [{"ip": "10.77.0.201"}]}}}'
ip address add 10.77.0.201/32 dev eth0`

// scanner is a machine on the LAN that is no node of the site.
type scanner struct{ scenario.Node }

func newScanner(t *testing.T, lab rig.Lab) scanner {
	t.Helper()
	return scanner{scenario.Up(t, lab, "neighbour", "--config", scenario.File(t, "scanner.toml", scannerBoard))}
}

// scanScript prints each port that answers at all, as "22/open/tcp" or "22/closed/tcp". A fast scan may miss one.
func scanScript(arguments string) string {
	return "report=$(nmap -n -Pn -v --min-rate 30000 --max-retries 0 --max-rtt-timeout 300ms -oG - " + arguments + `)
		echo "$report" | grep -q 'Status: Up' && echo "$report" | grep -oE '[0-9]+/(open|closed)/(tcp|udp)' | xargs`
}

func (s scanner) awaitScan(t *testing.T, arguments, want string) {
	t.Helper()
	s.Await(t, fmt.Sprintf("nmap %s to find %q", arguments, want),
		fmt.Sprintf(`found=$(%s); echo "$found" >&2; [ "$found" = %q ]`, scanScript(arguments), want))
}

func (s scanner) awaitWord(t *testing.T, address, word string) {
	t.Helper()
	s.Await(t, word+" at "+address, "curl --silent --max-time 1 telnet://"+address+" </dev/null | grep -x "+word)
}

func reloadFirewall(t *testing.T, node scenario.Node, dropIn string) {
	t.Helper()
	send(t, node, dropIn, bootstrap.DropInDir+"/firewall.toml")
	node.Run(t, "keelson", "reload")
}

// TestDeviceFirewall scans a node whose board does not mention the firewall.
func TestDeviceFirewall(t *testing.T) {
	vendor, err := fixture.Folder(t.TempDir()).Compile(t.Context(), "resolver")
	scenario.Must(t, err)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		if init == osimage.OpenRC {
			scenario.Soak(t)
		}
		lab := scenario.NewLab(t)
		node := scenario.Up(t, lab, "n1", "--init", string(init), "--add", vendor+":"+vendorPlugins,
			"--config", scenario.File(t, "board.toml", fixture.DeviceBuild+"[metrics]\nlisten = ':9100'\n"))
		lan := newScanner(t, lab)
		const (
			address, address6 = "10.77.0.10", "fd77::10"
			// DNS and Kubernetes's own, and DHCP, time, the knock and flannel.
			somePorts = " -sS -sU -p T:53,2379,6443,10250,10256,U:53,67,123,6442,8472 "
		)
		node.Wait(t)
		node.Shell(t, "ip address add "+address6+"/64 dev eth0 nodad; dnsmasq --no-resolv --pid-file= >/dev/null 2>&1")
		lan.Shell(t, "ip address add fd77::11/64 dev eth0 nodad; "+
			"for subnet in 10.244.0.0/16 10.96.0.0/12 10.77.0.202; do ip route add $subnet via "+address+"; done")

		scenario.Step(t, "what a user exposes works", func(t *testing.T) {
			node.Shell(t, exposedWorkloads)
			for _, at := range []string{address + ":30080", address + ":8090", "10.77.0.201:80", "10.77.0.202:80"} {
				lan.awaitWord(t, at, "shop")
			}
			lan.awaitWord(t, address+":8080", "broker")
		})
		scenario.Step(t, "a scan finds that, the API and the metrics", func(t *testing.T) {
			lan.awaitScan(t, "-sS -p- "+address, "6443/open/tcp 8080/open/tcp 8090/open/tcp 9100/open/tcp 30080/open/tcp")
			lan.awaitScan(t, somePorts+address, "6443/open/tcp")
			lan.awaitScan(t, "-6"+somePorts+address6, "6443/open/tcp")
			wantIn(t, node.Run(t, "keelson", "firewall"), "Service kube-system/shop", "Pod kube-system/shop",
				"Pod kube-system/broker", "keelson-metrics", "listens: 53/tcp, 53/udp, 10256/tcp")
		})
		pod := node.Shell(t, "kubectl --namespace=kube-system get pod shop --output=jsonpath={.status.podIP}")
		const behindTheNode = "-sS -p 80,8080 10.96.0.80 "
		scenario.Step(t, "the node routes to no pod or cluster IP", func(t *testing.T) {
			wantOutput(t, lan.Node, scanScript(behindTheNode+pod), "")
		})
		scenario.Step(t, "a vendor's port and the board's open, and flushed rules are back", func(t *testing.T) {
			node.Shell(t, "nft flush table inet keelson-firewall")
			node.Run(t, "keelson", "reload") // which brings the next Check forward
			node.Await(t, "the rules", "nft list table inet keelson-firewall | grep drop")
			reloadFirewall(t, node, "[plugins.resolver]\n[plugins.firewall.ports.health]\nport = '10256/tcp'\n"+
				"from = ['10.77.0.11']\n")
			lan.awaitScan(t, somePorts+address, "6443/open/tcp 10256/open/tcp 53/open/udp")
		})
		scenario.Step(t, "turning it off removes the rules", func(t *testing.T) {
			reloadFirewall(t, node, "plugins.firewall.enabled = false\n")
			node.Await(t, "the table to go", "! nft list tables | grep firewall")
			lan.awaitScan(t, "-sS -p 53,10250 "+address, "53/open/tcp 10250/open/tcp")
			lan.awaitWord(t, pod+":8080", "shop")
			lan.awaitWord(t, "10.96.0.80:80", "shop")
		})
	})
}

// TestDeviceFirewallSite has members find each other at addresses that no firewall has been told of.
func TestDeviceFirewallSite(t *testing.T) {
	scenario.Soak(t)
	s := newSite(t, "a=control-plane", "b=control-plane", "w=witness")
	a, b, w := s.up(t, "a", osimage.Systemd), s.up(t, "b", osimage.OpenRC), s.up(t, "w", osimage.Systemd)
	lan := newScanner(t, s.lab)
	wantOnlyTheAPI := func(t *testing.T, addresses ...string) {
		for _, address := range addresses {
			lan.awaitScan(t, "-sS -p 2379,2380,6443,10250 "+address, "6443/open/tcp")
		}
	}
	scenario.Step(t, "the site forms, and only it reaches etcd and the kubelets", func(t *testing.T) {
		waitForAll(t, a, b, w)
		awaitMembers(t, b, twoAndAWitness)
		wantOnlyTheAPI(t, "10.77.0.10", "10.77.0.11", "10.77.0.12")
		a.Await(t, "the witness's kubelet", "kubectl --namespace=kube-system logs etcd-w --tail=1")
	})
	scenario.Step(t, "after a power cut it stays closed, though it has no quorum", func(t *testing.T) {
		scenario.Must(t, s.lab.Command(t.Context(), "cut", "a", "b", "w").Run())
		w.Up(t)
		w.Await(t, "etcd to listen", "ss --listening --tcp --numeric | grep 10.77.0.12:2380")
		wantOutput(t, lan.Node, scanScript("-sS -p 2379,2380,10250 10.77.0.12"), "")
		a.Up(t)
		waitForAll(t, a, w)
	})
	scenario.Step(t, "a member comes back at another address", func(t *testing.T) {
		b.Up(t)
		b.Shell(t, "ip address flush dev eth0; ip address add 10.77.0.150/24 dev eth0")
		a.Await(t, "etcd to list it there", "keelson cluster members | grep 10.77.0.150")
		waitForAll(t, b)
		awaitMembers(t, a, twoAndAWitness)
		wantOnlyTheAPI(t, "10.77.0.150")
		w.Await(t, "its old address to be forgotten", "keelson firewall | grep -x 'The site is: 10.77.0.10, 10.77.0.150'")
	})
}
