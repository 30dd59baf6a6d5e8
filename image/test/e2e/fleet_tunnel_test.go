//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	tunnelPage = "../../../docs/plugins/tunnel.md"
	// tunnelBoard takes the server's key and alice's.
	tunnelBoard = `
[plugins.tunnel]
server = "10.77.0.10:2222"
host_keys = [%q]
keepalive = "1s"
[plugins.login]
keys = [%q]
` + fixture.DeviceBuild
	bareNode = "cluster.engine = ''\nplugins.manifests.enabled = false\n"
	hubBoard = bareNode + "plugins.firewall.enabled = false\n" + fixture.DeviceBuild

	// prepareHub makes a lab node the user's server, which needs an /etc and a /srv that it can write. The operator
	// alice works there too. Penalties would slow the refused logins.
	prepareHub = `cp -a /etc /run/etc && mount --bind /run/etc /etc && mount -t tmpfs -o mode=755 srv /srv
		mkdir -p /run/sshd /var/hub && cd /var/hub
		ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
		ssh-keygen -q -t ed25519 -N '' -f alice
		useradd -m -d /var/hub/home -p '*' alice && install -D -o alice alice.pub home/.ssh/authorized_keys
		printf 'Port 2222\nPerSourcePenalties no\n' >/etc/ssh/sshd_config.d/lab.conf
		cat >/etc/ssh/ssh_config.d/lab.conf <<'END'
BatchMode yes
LogLevel ERROR
ConnectTimeout 5
StrictHostKeyChecking accept-new
UserKnownHostsFile /var/hub/known
Host hub.example.com
	HostName 127.0.0.1
	Port 2222
	User alice
Host hub.example.com *.site
	IdentityFile /var/hub/alice
END`
	startHub = "/usr/sbin/sshd -E /var/hub/log"
	// stopHub is a restart of the whole server, which also ends the links.
	stopHub = `kill $(cat /run/sshd.pid) $(pgrep -G keelson-devices); while [ -e /run/sshd.pid ]; do sleep 0.05; done`
)

// tunnelLab is a server that is set up as the manual says, and the folder of a fleet that has two devices.
type tunnelLab struct {
	hub          scenario.Node
	board, sites string
}

// manualBlock returns the fenced block of the tunnel's page that starts with this text.
func manualBlock(t *testing.T, start string) string {
	t.Helper()
	page, err := os.ReadFile(tunnelPage)
	scenario.Must(t, err)
	found := regexp.MustCompile("(?s)```\\w*\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(page)
	if found == nil {
		t.Fatalf("%s has no block that starts with %q", tunnelPage, start)
	}
	return string(found[1])
}

func newTunnelLab(t *testing.T, boardStart string) tunnelLab {
	t.Helper()
	lab := scenario.NewLab(t)
	l := tunnelLab{sites: filepath.Join(t.TempDir(), "sites")}
	l.hub = scenario.Up(t, lab, "hub", "--config", scenario.File(t, "hub.toml", hubBoard))
	l.hub.Shell(t, prepareHub)
	l.put(t, "/etc/ssh/sshd_config.d/keelson-tunnel.conf", manualBlock(t, "Match Group"))
	l.put(t, "/var/hub/admit-devices", manualBlock(t, "#!/bin/sh"))
	l.put(t, "/etc/ssh/ssh_config.d/sites.conf", manualBlock(t, "Host *.site"))

	keys := strings.Split(l.hub.Run(t, "cat", "/etc/ssh/ssh_host_ed25519_key.pub", "/var/hub/alice.pub"), "\n")
	l.board = scenario.File(t, "board.toml", boardStart+fmt.Sprintf(tunnelBoard, keys[0], keys[1]))
	csv := scenario.File(t, "sites.csv", "site,node\nberlin,a\nkiosk,\n")
	scenario.Must(t, run.Quiet(lab.Tool(t.Context(), "site", "new", "--config", l.board, "--csv", csv, l.sites)))
	l.admit(t, l.read(t, "tunnel.authorized_keys"))
	l.hub.Shell(t, "usermod -aG keelson-operators alice && "+startHub)
	return l
}

func (l tunnelLab) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(l.sites, name))
	scenario.Must(t, err)
	return string(text)
}

func (l tunnelLab) put(t *testing.T, file, content string) {
	t.Helper()
	l.hub.Run(t, "sh", "-ec", `printf %s "$1" >"$0"`, file, content)
}

func (l tunnelLab) admit(t *testing.T, list string) {
	t.Helper()
	l.put(t, "/var/hub/list", list)
	l.hub.Run(t, "sh", "/var/hub/admit-devices", "/var/hub/list")
}

// up boots the device of a drop-in, and waits for its link.
func (l tunnelLab) up(t *testing.T, name, dropIn string, init osimage.Init) scenario.Node {
	t.Helper()
	node := scenario.Up(t, l.hub.Rig.Lab, name, "--init", string(init), "--config", l.board,
		"--add", filepath.Join(l.sites, dropIn)+":/var/lib/keelson/config.d/site.toml")
	awaitTunnel(t, node, "up, as ")
	node.Wait(t, "login")
	return node
}

func awaitTunnel(t *testing.T, node scenario.Node, text string) {
	t.Helper()
	node.Await(t, "the status to say "+text, fmt.Sprintf("keelson status | tee /dev/stderr | grep -F %q", text))
}

// awaitShell logs in through the server, and wants to be on that node.
func (l tunnelLab) awaitShell(t *testing.T, name string, node scenario.Node) {
	t.Helper()
	if got := l.hub.Await(t, "a shell on "+name, "ssh "+name+".site uname -n"); got != node.Run(t, "uname", "-n") {
		t.Fatalf("%s leads to %s", name, got)
	}
}

func TestFleetTunnel(t *testing.T) {
	l := newTunnelLab(t, bareNode)
	berlin, kiosk := l.up(t, "a", "berlin/a.toml", osimage.Systemd), l.up(t, "kiosk", "kiosk/kiosk.toml", osimage.OpenRC)
	awaitShells := func(t *testing.T) {
		l.awaitShell(t, "berlin.a", berlin)
		l.awaitShell(t, "kiosk", kiosk)
	}
	scenario.Step(t, "each name leads to a shell on its device", awaitShells)
	scenario.Step(t, "the links return after the server restarts", func(t *testing.T) {
		l.hub.Shell(t, stopHub)
		for _, node := range []scenario.Node{berlin, kiosk} {
			awaitTunnel(t, node, "the tunnel to 10.77.0.10:2222 is down: ")
			if status := node.Status(t); !status.Ready {
				t.Errorf("%s is not ready: %s", node.Rig.Name, status.Summary)
			}
		}
		l.hub.Shell(t, startHub)
		awaitShells(t)
	})
	scenario.Step(t, "a device's key is good only for its own sockets", l.wantConfined)
}

// wantConfined tries the manual's sshd config with the key of the device kiosk.
func (l tunnelLab) wantConfined(t *testing.T) {
	l.put(t, "/var/hub/kiosk.json", l.read(t, "kiosk/kiosk.credentials"))
	account := l.hub.Shell(t, `cd /var/hub && umask 077 && jq -r .tunnel.private_key kiosk.json >kiosk
		stat -c %U /srv/sites/kiosk`)
	const refused = "remote port forwarding failed"
	ssh := "timeout 10 ssh -i /var/hub/kiosk -p 2222 -o ExitOnForwardFailure=yes -o LogLevel=INFO 127.0.0.1 -l "
	for arguments, want := range map[string]string{
		account + " id": "open failed",
		account + " -N -R /berlin.a/ssh:127.0.0.1:2222":   refused,
		account + " -N -R /kiosk/../other:127.0.0.1:2222": refused,
		account + " -N -R /tmp/other:127.0.0.1:2222":      refused,
		account + " -N -R 4242:127.0.0.1:2222":            refused,
		account + " -W 127.0.0.1:2222":                    "administratively prohibited",
		account + " -W /kiosk/ssh":                        "open failed",
		"$(stat -c %U /srv/sites/berlin.a) -N":            "Permission denied (publickey)",
	} {
		if said := l.hub.Shell(t, "! "+ssh+arguments+" </dev/null 2>&1"); !strings.Contains(said, want) {
			t.Errorf("ssh -l %s is told %q, and not %q", arguments, said, want)
		}
	}
	l.hub.Shell(t, "ssh berlin.a.site true && ! runuser -u nobody -- test -w /srv/sites/kiosk/ssh")
}

func TestFleetTunnelThroughFaults(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		l := newTunnelLab(t, bareNode)
		kiosk := l.up(t, "kiosk", "kiosk/kiosk.toml", init)
		configure := func(t *testing.T, table string) {
			kiosk.Run(t, "sh", "-ec", `echo "[plugins.tunnel]\n$1" >"$0" && keelson reload`,
				"/var/lib/keelson/config.d/zz.toml", table)
		}
		scenario.Step(t, "it costs what the manual says", func(t *testing.T) { wantTunnelCosts(t, kiosk, configure) })
		scenario.Step(t, "a NAT forgets the link, and the server still has it", func(t *testing.T) {
			dead := l.hub.Run(t, "pgrep", "-G", "keelson-devices")
			kiosk.Shell(t, `port=$(ss -Htn state established dport = 2222 | grep -Po ':\K\d+' | head -n 1)
				nft "add table inet forget; add chain inet forget out { type filter hook output priority 0; };
					add rule inet forget out tcp sport $port drop"`)
			l.hub.Await(t, "a second link", `[ $(pgrep -cG keelson-devices) = 2 ]`)
			l.awaitShell(t, "kiosk", kiosk)
			l.hub.Shell(t, "kill "+dead+"; while [ -e /proc/"+dead+" ]; do sleep 0.05; done; ssh kiosk.site true")
		})
		scenario.Step(t, "the service is killed", func(t *testing.T) {
			old := l.hub.Run(t, "pgrep", "-G", "keelson-devices")
			kiosk.Shell(t, "kill -KILL $(ps -o ppid= -C ssh)")
			l.hub.Await(t, "the old link to end", "[ ! -e /proc/"+old+" ]")
			l.awaitShell(t, "kiosk", kiosk)
		})
		scenario.Step(t, "the device is shut out, and admitted again", func(t *testing.T) {
			list := l.read(t, "tunnel.authorized_keys")
			berlinOnly, _, _ := strings.Cut(list, "\n")
			l.admit(t, berlinOnly)
			awaitTunnel(t, kiosk, "the server does not accept the key of kiosk")
			l.admit(t, list)
			l.hub.Shell(t, "cd /var/hub && cat list list >twice && ! sh admit-devices twice")
			l.awaitShell(t, "kiosk", kiosk)
		})
		scenario.Step(t, "the server has another key", func(t *testing.T) {
			configure(t, fmt.Sprintf("host_keys = [%q]", l.hub.Run(t, "cat", "/var/hub/alice.pub")))
			awaitTunnel(t, kiosk, "the server's key is not in host_keys")
		})
		scenario.Step(t, "the server makes no socket", func(t *testing.T) {
			l.hub.Run(t, "chown", "root", "/srv/sites/kiosk")
			configure(t, "")
			awaitTunnel(t, kiosk, "the server does not let this device listen")
			l.admit(t, l.read(t, "tunnel.authorized_keys"))
			awaitTunnel(t, kiosk, "up, as kiosk")
		})
		scenario.Step(t, "it is turned off", func(t *testing.T) {
			configure(t, "enabled = false")
			l.hub.Await(t, "the link to end", "! pgrep -G keelson-devices")
			kiosk.Await(t, "the service to end", "! pgrep -x 'ssh|tunnel'")
		})
	})
}

// wantTunnelCosts counts whole IP packets, in both directions.
func wantTunnelCosts(t *testing.T, node scenario.Node, configure func(*testing.T, string)) {
	node.Run(t, "nft", `table inet cost {
		counter total {}
		counter probes {}
		chain in { type filter hook input priority 0; tcp sport 2222 counter name total; }
		chain out {
			type filter hook output priority 0
			tcp dport 2222 counter name total
			tcp dport 2222 tcp flags psh counter name probes
		}
	}`)
	count := func(filter string) int {
		number, err := strconv.Atoi(node.Await(t, "the counters", `nft -j list counters table inet cost |
			jq -e '[.nftables[].counter | values | {(.name): .}] | add | `+filter+"'"))
		scenario.Must(t, err)
		return number
	}
	each := count("select(.probes.packets >= 3) | .total.bytes / .probes.packets | round")
	configure(t, "enabled = false")
	node.Await(t, "the link to end", "! pgrep -x ssh && nft reset counters table inet cost")
	configure(t, "")
	awaitTunnel(t, node, "up, as ")
	login := count(".total.bytes")
	t.Logf("a keepalive takes %d bytes, and connecting %d", each, login)
	if each > 260 || login > 10_000 {
		t.Error("that is more than the manual says")
	}
}

func TestFleetTunnelCarriesKubectl(t *testing.T) {
	scenario.Soak(t)
	l := newTunnelLab(t, "")
	berlin := l.up(t, "a", "berlin/a.toml", osimage.Systemd)
	berlin.Wait(t)
	const inFolder = "cd /var/hub; PATH=$PATH:/var/hub\n"
	l.hub.Shell(t, inFolder+`ssh berlin.a.site cat /etc/kubernetes/admin.conf >berlin.yaml
		ssh berlin.a.site cat /usr/bin/kubectl >kubectl && chmod +x kubectl`)
	// ssh stays in the background, and would keep the command's output open.
	l.hub.Shell(t, inFolder+"{ "+manualBlock(t, "ssh -fN")+"} >nodes 2>&1 </dev/null || cat nodes >&2\n"+
		"grep '^a  *Ready' nodes")
	// A port forward is a WebSocket, as a machine's screen is.
	l.hub.Shell(t, inFolder+`kubectl --kubeconfig berlin.yaml --server https://127.0.0.1:16443 --v 6 \
		-n kube-system port-forward pod/etcd-a 12381:2381 >forward.log 2>&1 </dev/null &`)
	l.hub.Await(t, "an answer over a WebSocket", inFolder+`tail -n 5 forward.log >&2
		curl -fsS http://127.0.0.1:12381/health && grep 'verb="GET".*/portforward.*101 Switching' forward.log`)
}
