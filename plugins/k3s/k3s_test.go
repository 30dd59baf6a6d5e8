package k3s

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

func TestTheDropInsAreStableSoNoChangeIsNoRestart(t *testing.T) {
	const table = "sans = ['b.example', 'a.example']\naddons = ['traefik']\nconfig = { debug = true, v = 2 }"
	n := newNode(t, table)
	if !n.boot() {
		t.Fatalf("k3s was not started: %q", n.Writes())
	}
	wantText(t, n.dropIn(nodeDropIn), "container-runtime-endpoint: unix:///run/containerd/containerd.sock",
		"- config=/var/lib/kubelet/config.yaml")
	wantText(t, n.dropIn(clusterDropIn), "flannel-backend: none",
		`cluster-dns: "10.96.0.10"`, "disable-helm-controller: false",
		"disable:\n  - coredns\n  - local-storage\n  - metrics-server\n  - servicelb\ndisable-",
		"tls-san:\n  - a.example\n  - b.example\n")
	wantText(t, n.dropIn(boardDropIn), "debug: true\nv: 2\n")
	wantText(t, n.ReadFile(serviceFile), "MODE=server\n")
	token := n.joinState().serverToken(0)
	if info, err := os.Stat(n.Path(configDir + "/" + tokenDropIn)); err != nil ||
		info.Mode() != 0o600 || strings.Contains(n.Log(), token) {
		t.Errorf("the token is not kept secret: %v, %v", info, err)
	}

	n.configure(strings.Replace(table, "'b.example', 'a.example'", "'a.example', 'b.example'", 1))
	before := len(n.Writes())
	if n.boot(); len(n.Writes()) > before {
		t.Errorf("the same settings changed %q", n.Writes()[before:])
	}
	if n.configure(""); !n.boot() {
		t.Error("other settings did not restart k3s")
	}
}

func TestAnOverrideIsWatchedAndABadOneChangesNothing(t *testing.T) {
	const override = configDir + "/99-override.yaml"
	n := newNode(t, "")
	n.boot()
	n.WriteFile(override, "kubelet-arg+: [max-pods=9]\ndebgu: true\n")
	if !n.Check(serviceName).Drifted || !slices.Contains(n.Watched(), override) || !n.boot() {
		t.Errorf("the override went unnoticed; watched: %q", n.Watched())
	}
	if warnings := n.Check(serviceName).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], `"debgu"`) {
		t.Errorf("want a warning of the misspelt key alone, got %q", warnings)
	}
	for content, want := range map[string]string{
		"node-taint: [a=b:c]": "set node.taints",
		"etcd-s3: true":       "set plugins.k3s.snapshots",
		"debug: [":            "is not a YAML mapping",
		"cluster-reset: true": "keelson cluster restore",
		"token+: x":           "is set by Keelson",
		"kubelet-arg: [v=2]":  `write "kubelet-arg+"`,
		"etcd-arg: {a: b}":    "must be a text",
		"--debug: true":       "without the leading dashes",
	} {
		n.WriteFile(override, content)
		wantError(t, n.TryApply(serviceName), override, want)
		if !n.Services.Running(serviceName) {
			t.Fatalf("%q stopped k3s", content)
		}
	}
}

func TestAnAdditionThatK3sWouldDiscardIsRefused(t *testing.T) {
	for _, early := range []string{configFile, configDir + "/05-mine.yaml"} {
		n := newNode(t, "")
		n.WriteFile(early, "debug: true")
		n.boot()
		n.WriteFile(early, "tls-san+: [gateway]")
		wantError(t, n.TryApply(serviceName), early, "tls-san+ would be lost", "99-override.yaml")
	}
}

func TestARestoreOfEtcdRunsWithTheUsersSettings(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	n.WriteFile(k3srelease.Program,
		script(current)+`LC_ALL=C; [ "$3" != --cluster-reset ] || cat "${2#*=}" "${2#*=}".d/* >"$0.read"`)
	must(t, os.Chmod(n.Path(k3srelease.Program), 0o755))
	n.WriteFile(configFile, "v: 1\n")
	n.WriteFile(configDir+"/99-override.yaml", "debug: true\n")
	n.WriteFile(stagedDatabase, "data")
	n.WriteFile(stagedDropIns+"/50-since-removed.yaml", "v: 9\n")
	d := &driver{board: n.Board, config: defaults()}
	d.config.Config = map[string]any{"secrets-encryption": true}
	must(t, d.resetEtcd(t.Context(), n.Host(), n.joinState()))
	wantText(t, n.ReadFile(k3srelease.Program+".read"), "token: ", "v: 1\nsecrets-encryption: true\ndebug: true\n")
}

func TestBadSettingsAreRefused(t *testing.T) {
	n := newNode(t, "")
	for table, want := range map[string]string{
		"config.node-ip = '192.0.2.4'":   "config.node-ip: is set by Keelson: set node.interface",
		"addons = ['coredns']":           "addons",
		"download.version = '../1.34'":   "download.version",
		"download.sha256 = 'ab'":         "download.sha256",
		"download.url = 'http://mirror'": "set download.sha256",
		"sans = ['Not A Name']":          "sans.0",
	} {
		_, err := n.TryDescribe(table)
		wantError(t, err, want)
	}
}

func TestEachRoleGetsItsOwnFlags(t *testing.T) {
	keys := newKeys(t)
	ca := keys["ca.crt"]
	pin := fmt.Sprintf("token: K10%x::", sha256.Sum256([]byte(ca)))
	for role, c := range map[sdk.Role]struct {
		joinState joinState
		want      []string
	}{
		sdk.ControlPlane: {
			joinState{Keys: keys, Etcd: true}, []string{"cluster-init: true", `- "192.0.2.9"`, "server: https://127.0.0.1:6443"},
		},
		sdk.Witness: {
			joinState{Keys: keys, Etcd: true, Joined: true},
			[]string{"disable-apiserver: true", pin + "server:", "keelson.dev/witness"},
		},
		sdk.Worker: {
			joinState{Token: "abcdef.0123456789abcdef", Joined: true},
			[]string{"MODE=agent", pin + "abcdef.0123", "agent/client-kubelet.crt"},
		},
	} {
		n := newNode(t, "")
		n.Board.Node.Role, n.Board.Cluster.Endpoint = role, "192.0.2.9:6443"
		n.configure("")
		c.joinState.CA, c.joinState.Settings = ca, controlplane.NewClusterSettings(n.Board.Cluster, "")
		must(t, store.WriteJSON(n.Host(), joinStateFile, c.joinState))
		n.boot()
		all := n.dropIn(nodeDropIn) + n.dropIn(clusterDropIn) + n.dropIn(tokenDropIn) +
			n.ReadFile(serviceFile) + n.ReadFile(kubeletConfig) + n.ReadFile(hostKubeconfig)
		wantText(t, all, c.want...)
		if n.has(tlsDir+"/client-ca.key") == (role == sdk.Worker) {
			t.Errorf("a %s: the CA's key is on the disk: %t", role, role == sdk.Worker)
		}
	}
}

func TestWhatContradictsTheDiskIsRefused(t *testing.T) {
	stranger := newNode(t, "")
	stranger.WriteFile(sqliteFile, "someone's cluster")
	wantError(t, stranger.TryApply(membershipName), "not described in")

	n := newNode(t, "")
	n.boot()
	n.Board.Cluster.Domain = "other.local"
	n.configure("")
	wantError(t, n.TryApply(membershipName), "cluster.domain is other.local")
	n.Board.Node.Role = sdk.Worker
	n.configure("")
	wantError(t, n.TryApply(membershipName), "contains a control plane's state")
}

func TestWhatAPowerCutEmptiedIsMadeAgain(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	password := n.ReadFile(passwordFile)
	emptied := []string{
		tlsDir + "/service.key", tlsDir + "/etcd/client.crt", credDir + "/passwd",
		agentDir + "/client-kubelet.key", unpackedDir + "/0a/bin/k3s",
	}
	for _, file := range append(emptied, tlsDir+"/server-ca.key", passwordFile, unpackedFile) {
		n.WriteFile(file, "")
	}
	n.reboot("")
	n.boot()
	for _, file := range emptied {
		if n.has(file) {
			t.Errorf("k3s was started on an empty %s", file)
		}
	}
	if n.ReadFile(tlsDir+"/server-ca.key") != n.joinState().Keys["ca.key"] || n.ReadFile(passwordFile) != password {
		t.Error("the authority or the node's password has changed")
	}
}

func TestCertificatesNearTheirEndRestartK3sOnce(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	certificate, _, err := bootstrap.Issue(&x509.Certificate{NotAfter: time.Now().Add(renewWithin / 2)}, nil)
	must(t, err)
	n.WriteFile(agentDir+"/client-kubelet.crt", string(certificate))
	n.configure("") // it has run for long
	if first, second := n.boot(), n.boot(); !first || second {
		t.Errorf("restarted: %t, and again: %t", first, second)
	}
}

func TestAStopEndsOrphansAndABusyPortIsNamed(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	process := func(name, commandLine, namespace string) {
		n.WriteFile("/proc/"+name+"/cmdline", commandLine)
		must(t, os.Mkdir(n.Path("/proc/"+name+"/ns"), 0o755))
		must(t, os.Symlink(namespace, n.Path("/proc/"+name+"/ns/pid")))
	}
	process("self", "keelson", "pid:[1]")
	// Each is a child of the test, which the device's /proc shows as something else.
	var folders []string
	for _, shown := range [][2]string{
		{binDir + "/k3s server\x00\x00", "pid:[1]"}, {"k3s\x00kubectl\x00get", "pid:[1]"}, {"/bin/k3s\x00server", "pid:[2]"},
	} {
		child := exec.CommandContext(t.Context(), "sleep", "600")
		must(t, child.Start())
		name := fmt.Sprint(child.Process.Pid)
		process(name, shown[0], shown[1])
		folders = append(folders, "/proc/"+name+"/cmdline")
		go func() {
			_ = child.Wait()
			_ = os.Remove(n.Path("/proc/" + name + "/cmdline"))
		}()
	}
	must(t, stop(t.Context(), n.Host()))
	if n.Services.Running(serviceName) || n.has(folders[0]) || !n.has(folders[1]) || !n.has(folders[2]) {
		t.Errorf("left: the stray %t, kubectl %t, the pod's %t", n.has(folders[0]), n.has(folders[1]), n.has(folders[2]))
	}

	n.WriteFile("/proc/net/tcp6", "  sl  local_address rem_address   st\n   0: "+
		"00000000000000000000000000000000:192B 00000000000000000000000000000000:0000 0A\n")
	wantError(t, n.TryApply(serviceName), "port 6443")
	n.WriteFile("/proc/net/tcp6", "   0: 00000000000000000000000000000000:192B 00000000000000000000000000000001:9000 06\n")
	n.boot()
}

func TestOnlyASilentWorkersOldPasswordIsForgotten(t *testing.T) {
	n := newNode(t, "")
	n.Board.Cluster.Endpoint = "192.0.2.9:6443"
	n.configure("")
	var members []sdk.Member
	for name, c := range map[string]struct {
		role         sdk.Role
		status, made string
	}{
		"silent": {sdk.Worker, "Unknown", "01"}, "returning": {sdk.Worker, "Unknown", "03"},
		"sick": {sdk.Worker, "False", "01"}, "server": {sdk.ControlPlane, "Unknown", "01"},
	} {
		members = append(members, sdk.Member{Name: name, Role: c.role})
		n.Kube.Put(manifest.MustParse(name, fmt.Appendf(nil, `{apiVersion: v1, kind: Node, metadata: {name: %s},
  status: {conditions: [{type: Ready, status: %q, lastTransitionTime: "2026-01-02T00:00:00Z"}]}}
---
{apiVersion: v1, kind: Secret,
  metadata: {name: %[1]s.node-password.k3s, namespace: kube-system, creationTimestamp: "2026-01-%[3]sT00:00:00Z"}}`,
			name, c.status, c.made))...)
	}
	n.Facts.SetMembers(members...)
	n.Converge("k3s-node-passwords")
	for _, m := range members {
		if gone := n.Kube.Object(passwordSecret(m.Name)) == nil; gone != (m.Name == "silent") {
			t.Errorf("the password of %s is gone: %t", m.Name, gone)
		}
	}
}

func TestImagesComeFromTheReleasesOwnList(t *testing.T) {
	n := newNode(t, "")
	const at = "docker.io/rancher/"
	n.WriteFile(k3srelease.ImageList, at+"mirrored-pause:3.6\n"+at+"mirrored-coredns-coredns:1.13.1\n"+
		at+"klipper-lb:v0.4.13\n"+at+"mirrored-library-traefik:3.5.1\n")
	var images []string
	for _, component := range n.Describe("addons = ['servicelb', 'metrics-server']") {
		images = append(images, component.Images...)
	}
	if want := []string{
		at + "mirrored-pause:3.6", at + "mirrored-coredns-coredns:1.13.1", at + "klipper-lb:v0.4.13",
	}; !slices.Equal(images, want) {
		t.Errorf("got %q, want %q", images, want)
	}
	wantText(t, fmt.Sprint(n.Check("k3s-addons").Warnings), "metrics-server needs")
}
