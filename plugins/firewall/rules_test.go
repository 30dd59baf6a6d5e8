package firewall

import (
	"net/netip"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
)

func TestOnlyDeclaredPortsAreOpen(t *testing.T) {
	r := newRig(t)
	r.node.listen(502, 5000, 5010, 5011, 8443, 9000)
	r.Facts.Contribute(sdk.Ports{"acme": {Protocol: sdk.TCP, Number: 502, From: sdk.FromAnywhere}}.Contribution())
	r.Describe(`[ports]
		cameras = { port = "5000-5010/tcp" }
		admin = { port = "8443/tcp", from = ["192.0.2.96/28", "192.0.2.99", "2001:db8::11"] }
		taken-back = { port = "9000/tcp", from = [] }`)
	r.addPeer(peerIP, peerIP6)
	r.settle()

	r.lan.wantTCP(open, strangerIP, nodeIP, 6443, 502, 5000, 5010, 8443)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 22, 2379, 2380, 10250, 5011, 9000)
	r.lan.wantTCP(open, strangerIP6, nodeIP6, 6443, 502)
	r.lan.wantTCP(closed, strangerIP6, nodeIP6, 22, 2379, 10250, 8443)
	r.lan.wantTCP(open, peerIP, nodeIP, 2379, 2380, 10250)
	r.lan.wantTCP(closed, peerIP, nodeIP, 22, 8443)
	r.lan.wantTCP(open, peerIP6, nodeIP6, 2379, 10250, 8443)
	r.pod.wantTCP(open, podIP, nodeIP, 22, 10250)
	r.node.wantTCP(open, nodeIP, nodeIP, 22)

	r.Describe(`trusted_interfaces = ["eth*"]`)
	r.settle()
	r.lan.wantTCP(open, strangerIP, nodeIP, 22, 2379)
}

func TestTheNodeHearsWhatItHasAskedFor(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.settle()
	r.lan.listen(80)
	r.node.wantTCP(open, nodeIP, strangerIP, 80)
	r.node.wantTCP(open, nodeIP6, strangerIP6, 80)

	wantDatagram(t, open, r.lan.udpSocket(strangerIP+":67"), r.node.udpSocket("0.0.0.0:68"), nodeIP+":68")

	// As a blank node finds its founder.
	asker, founder := r.node.udpSocket(nodeIP+":40000"), r.lan.udpSocket("0.0.0.0:6442")
	wantDatagram(t, closed, founder, asker, nodeIP+":40000")
	wantDatagram(t, open, asker, founder, "224.0.0.1:6442")
	wantDatagram(t, open, founder, asker, nodeIP+":40000")
	wantDatagram(t, closed, founder, r.node.udpSocket(nodeIP+":161"), nodeIP+":161")
}

func TestTheLANCannotPoseAsAPodOrRouteToOne(t *testing.T) {
	r := newRig(t)
	r.Describe(`ports.syslog.port = "514/udp"`)
	r.pod.listen(8080)
	onNode, inPod := r.node.udpSocket("0.0.0.0:514"), r.pod.udpSocket("0.0.0.0:53")
	forged, peersPod := r.lan.udpSocket(forgedIP+":0"), r.lan.udpSocket(peerPodIP+":0")
	wantDatagram(t, open, forged, onNode, nodeIP+":514")
	r.lan.wantTCP(open, strangerIP, podIP, 8080)

	r.settle()
	for _, from := range []string{forgedIP, peerPodIP} {
		wantDatagram(t, closed, r.lan.udpSocket(from+":0"), onNode, nodeIP+":514")
		wantDatagram(t, closed, r.lan.udpSocket(from+":0"), inPod, podIP+":53")
	}
	r.lan.wantTCP(closed, strangerIP, podIP, 8080)

	r.addPeer(peerIP)
	r.settle()
	r.lan.wantTCP(open, peerIP, podIP, 8080)
	r.lan.wantTCP(open, peerPodIP, podIP, 8080)
	r.lan.wantTCP(open, peerPodIP, nodeIP, 10250)
	r.lan.wantTCP(closed, peerPodIP, nodeIP, 22)

	// With a tunnel, a peer's pods never come from the LAN.
	r.node.shell("ip link add flannel.1 up type bridge; ip route add 10.244.1.0/24 dev flannel.1")
	wantDatagram(t, closed, peersPod, inPod, podIP+":53")
}

// That is flannel with masquerade = false: the call comes by the LAN, and the answer leaves by the tunnel.
func TestAPeersPodCallsTheNodeFromItsOwnAddress(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.pod.listen(8080)
	r.node.shell(`ip link add flannel.1 type veth peer tunnel netns %s; ip link set flannel.1 up
		ip route add 10.244.1.0/24 dev flannel.1`, r.lan.path())
	r.lan.shell(`ip link set tunnel up; cd /proc/sys/net/ipv4/conf; for file in */rp_filter; do echo 0 >$file; done
		echo 1 >all/arp_ignore; ip address del %[1]s/32 dev eth0; ip address add %[1]s/32 dev tunnel
		echo 2 >all/arp_announce`, peerPodIP)
	r.addPeer(peerIP)
	r.settle()

	r.lan.wantTCP(open, peerPodIP, nodeIP, 6443, 10250)
	r.lan.wantTCP(closed, peerPodIP, nodeIP, 22)
	r.lan.wantTCP(closed, peerPodIP, podIP, 8080)
}

func TestAnotherPodNetworkReachesItsNode(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.settle()
	r.Facts.Contribute(cni.Choice{Provider: "calico"}.Contribution())
	if !r.Check(sdk.Firewall).Drifted {
		t.Error("the change goes unnoticed")
	}
	r.node.shell("ip link set cni0 down; ip link set cni0 name cali12ab up")
	r.settle()
	r.pod.wantTCP(open, podIP, nodeIP, 22)
	wantDatagram(t, closed, r.lan.udpSocket(forgedIP+":0"), r.node.udpSocket("0.0.0.0:514"), nodeIP+":514")
}

func TestALANInsideTheServiceSubnetStillReachesTheNode(t *testing.T) {
	r := newRig(t)
	r.Board.Cluster.ServiceSubnet = netip.MustParsePrefix("192.0.0.0/16")
	r.Describe("")
	r.settle()
	r.lan.wantTCP(open, strangerIP, nodeIP, 6443)
}

// translations are like those of kube-proxy: a node port, a cluster IP, and node ports that lead to the node itself.
const translations = `nft -f - <<END
table ip proxy {
	chain prerouting {
		type nat hook prerouting priority dstnat
		tcp dport 30080 dnat to 10.244.0.5:8080
		ip daddr 10.96.0.20 tcp dport 80 dnat to 10.244.0.5:8080
		tcp dport 30081 dnat to 192.0.2.10:8081
		tcp dport 30082 dnat to 192.0.2.10:10250
	}
}
END`

const workloads = `
{apiVersion: v1, kind: Pod, metadata: {name: broker, namespace: shop, labels: {app: broker}},
 spec: {nodeName: node-1, hostNetwork: true, containers: [{ports: [
   {containerPort: 1883, hostPort: 1883, protocol: TCP}, {containerPort: 2379, hostPort: 2379, protocol: TCP},
   {containerPort: 1884, hostPort: 1884, hostIP: 127.0.0.1}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: flannel, namespace: kube-flannel}, spec: {nodeName: node-1,
 hostNetwork: true, priorityClassName: system-node-critical, containers: [{ports: [{hostPort: 8082}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: etcd, namespace: kube-system,
 annotations: {kubernetes.io/config.mirror: a}},
 spec: {nodeName: node-1, hostNetwork: true, priorityClassName: system-node-critical,
  containers: [{ports: [{hostPort: 2381}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: done, namespace: shop}, status: {phase: Succeeded},
 spec: {nodeName: node-1, hostNetwork: true, containers: [{ports: [{hostPort: 22}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: elsewhere, namespace: shop},
 spec: {nodeName: peer, hostNetwork: true, containers: [{ports: [{hostPort: 22}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: till, namespace: shop},
 spec: {nodeName: node-1, containers: [{ports: [{containerPort: 8080, hostPort: 8090}]}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: broker, namespace: shop},
 spec: {selector: {app: broker}, ports: [{port: 80, targetPort: 1885}, {port: 81, targetPort: named}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop},
 spec: {healthCheckNodePort: 31000, externalIPs: [192.0.2.21], ports: [{port: 22, nodePort: 31001}]},
 status: {loadBalancer: {ingress: [{ip: 192.0.2.20}, {hostname: lb.example}]}}}
`

func TestWhatAUserExposesIsOpen(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.node.listen(1883, 1884, 1885, 2381, 8081, 8082, 31000, 31001)
	r.pod.listen(8080)
	r.node.shell(translations + "\nip address add 192.0.2.20/32 dev eth0; ip address add 192.0.2.21/32 dev eth0")
	r.Kube.Put(manifest.MustParse("workloads.yaml", []byte(workloads))...)
	r.addPeer(peerIP)
	r.settle()

	r.lan.wantTCP(open, strangerIP, nodeIP, 30080, 30081, 1883, 31000, 31001)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 22, 1884, 1885, 2379, 8081, 8082, 30082)
	r.lan.wantTCP(open, strangerIP, "192.0.2.20", 22)
	r.lan.wantTCP(open, strangerIP, "192.0.2.21", 22)
	r.lan.wantTCP(closed, strangerIP, "10.96.0.20", 80)
	r.lan.wantTCP(open, peerIP, nodeIP, 1885, 8082)
	r.lan.wantTCP(closed, peerIP, nodeIP, 2381)
	wantText(t, r.Run("firewall"), "22/tcp         anywhere  Service shop/web, at 192.0.2.20\n",
		"2379-2380/tcp  site      etcd\n", "8090/tcp       anywhere  Pod shop/till\n", "The site is: 192.0.2.11\n")

	// Keelson restarts while the API is down.
	r.Facts.DeleteOutput(clusterName, outputWorkloads)
	r.Describe(`ports.other.port = "1/udp"`)
	r.Converge(sdk.Firewall)
	r.lan.wantTCP(open, strangerIP, nodeIP, 1883)

	must(t, r.Kube.Delete(t.Context(), sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "broker"},
		sdk.DeleteOptions{}))
	r.settle()
	r.lan.wantTCP(closed, strangerIP, nodeIP, 1883)
}
