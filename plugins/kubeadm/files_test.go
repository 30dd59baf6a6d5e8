package kubeadm

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

func readAuthorities(device *plugintest.Device) (all string) {
	for _, a := range authorities() {
		all += device.ReadFile(pkiDir+"/"+a.key) + device.ReadFile(pkiDir+"/"+a.public)
	}
	return all
}

func wantRepaired(t *testing.T, device *plugintest.Device) []string {
	t.Helper()
	if status := device.Check(filesName); !status.Drifted {
		t.Fatalf("want drift, got %+v", status)
	}
	return device.Converge(filesName)
}

func TestAnOrdinaryBootRunsNoKubeadmPhase(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	must(t, os.Remove(device.Path("/usr/bin/kubeadm")))
	if writes := device.Converge(filesName); len(writes) > 0 {
		t.Fatalf("wrote %q", writes)
	}
	for _, file := range []string{hostKubeconfig, pkiDir + "/ca.key", backupDir + "/sa.key", keyOf(kubeletServerCert)} {
		if info, err := os.Stat(device.Path(file)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", file, info, err)
		}
	}
	wantText(t, device.ReadFile(hostKubeconfig), "https://127.0.0.1:6443")
}

func TestFilesThatAPowerCutSpoiledAreRepaired(t *testing.T) {
	t.Parallel()
	all := []string{renderedFile}
	for _, c := range credentials() {
		all = append(all, c.files()...)
	}
	for _, a := range authorities() {
		all = append(all, pkiDir+"/"+a.key, pkiDir+"/"+a.public)
	}
	device := foundedDevice(t)
	before := readAuthorities(device)
	for _, file := range all {
		whole := device.ReadFile(file)
		for _, left := range []string{"", whole[:len(whole)/2]} {
			device.WriteFile(file, left)
			if !device.Check(filesName).Drifted {
				t.Errorf("%s with %d bytes passed", file, len(left))
			}
		}
		device.WriteFile(file, whole)
	}
	for _, file := range all {
		device.WriteFile(file, "")
	}
	wantRepaired(t, device)
	if readAuthorities(device) != before {
		t.Fatal("an authority in use was replaced")
	}
}

func TestALostAuthorityIsReplacedOnlyBeforeEtcdHasData(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.WriteFile(pkiDir+"/ca.key", "")
	device.WriteFile(backupDir+"/ca.key", "")
	wantRefusal(t, device, "ca.key", "restore them from a backup")

	must(t, os.RemoveAll(device.Path(etcdDir)))
	if writes := wantRepaired(t, device); !slices.Contains(writes, "write "+kubeletKubeconfig) ||
		slices.Contains(writes, "write "+pkiDir+"/etcd/server.crt") {
		t.Fatalf("want only what the lost authority signed issued again, got %q", writes)
	}
}

// expire signs a certificate again, as if two years ago.
func expire(t *testing.T, device *plugintest.Device, certificate []byte) []byte {
	t.Helper()
	block, _ := pem.Decode(certificate)
	leaf, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	issuer, err := clusterCA().load(device.Path(pkiDir))
	must(t, err)
	leaf.NotBefore, leaf.NotAfter = time.Now().AddDate(-2, 0, 0), time.Now().AddDate(-1, 0, 0)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, leaf, issuer.Leaf, leaf.PublicKey, issuer.PrivateKey)
	must(t, err)
	return pem.EncodeToMemory(block)
}

func TestExpiredLeavesAreRenewedAndTheirUsersRestarted(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Apply("kubelet")
	device.Apply(controllersName)
	device.Writes()
	device.WriteFile(pkiDir+"/apiserver.crt", string(expire(t, device, []byte(device.ReadFile(pkiDir+"/apiserver.crt")))))
	for _, file := range []string{kubeletKubeconfig, kubernetesDir + "/scheduler.conf"} {
		config, err := bootstrap.ParseKubeconfig([]byte(device.ReadFile(file)))
		must(t, err)
		encoded := base64.StdEncoding.EncodeToString
		device.WriteFile(file, strings.Replace(device.ReadFile(file),
			encoded(config.Certificate), encoded(expire(t, device, config.Certificate)), 1))
	}
	writes := wantRepaired(t, device)
	device.Apply("kubelet")
	device.Apply(controllersName)
	got := strings.Join(append(writes, device.Writes()...), "\n")
	wantText(t, got, "apiserver.crt", "kubelet.conf", "restart kubelet", "kube-scheduler.yaml")
	if strings.Contains(got, "controller-manager") || strings.Contains(got, "admin.conf") {
		t.Fatalf("what was good was touched:\n%s", got)
	}
}

func TestNewAddressNamesAndPatchesAreReconciled(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	before := readAuthorities(device)
	moveTo(t, device, "198.51.100.7")
	device.Facts.Contribute(sdk.EngineSettings{
		SANs: []string{"vip.example"}, Kubelet: sdk.Object{"podsPerCore": 9},
	}.Contribution())
	device.Describe(`
		workloads = false
		sans = ["api.example"]
		kubelet = {maxPods = 42}
		extra_args.api_server = {event-ttl = "5m"}
		patches = [{target = "etcd", patch = "metadata: {labels: {patched: 'yes'}}"}]`)
	wantRepaired(t, device)
	device.Converge(apiPodsName)
	device.Apply("kubelet")

	pair, err := tls.LoadX509KeyPair(device.Path(pkiDir+"/apiserver.crt"), device.Path(pkiDir+"/apiserver.key"))
	must(t, err)
	for _, name := range []string{"198.51.100.7", "127.0.0.1", "api.example", "vip.example"} {
		must(t, pair.Leaf.VerifyHostname(name))
	}
	wantText(t, device.ReadFile(kubeletKubeconfig), "198.51.100.7")
	wantText(t, device.ReadFile(staticPodDir+"/etcd.yaml"), "patched", "198.51.100.7:2380")
	wantText(t, device.ReadFile(staticPodDir+"/kube-apiserver.yaml"), "--event-ttl=5m")
	wantText(t, device.ReadFile(kubeletDir+"/config.yaml"), "maxPods: 42", "podsPerCore: 9", controlPlaneRole)
	wantText(t, device.ReadFile(kubeletDir+"/"+kubeletFlagsFile), "--node-ip=198.51.100.7")
	if readAuthorities(device) != before ||
		strings.Contains(device.ReadFile(staticPodDir+"/kube-apiserver.yaml"), "/etc/ssl/certs") {
		t.Fatal("an authority changed, or a folder that the root lacks is mounted")
	}
}

func TestImpossibleChangesAreRefused(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.Describe(`patches = [{target = "etcd", type = "json", patch = "[{op: remove, path: /absent}]"}]`)
	wantRefusal(t, device, "kubeadm init phase etcd")

	device.Board.Cluster.Domain = "other.local"
	device.Describe("")
	wantRefusal(t, device, "cluster.domain", "set it back")

	founded := controlplane.ClusterSettings{Version: "v1.34.3"}
	for version, allowed := range map[string]bool{"v1.34.0": true, "v1.35.1": true, "v1.33.4": false, "v1.36.0": false} {
		if err := founded.Allows(controlplane.ClusterSettings{Version: version}); (err == nil) != allowed {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestAWorkersDiskIsLeftAlone(t *testing.T) {
	t.Parallel()
	device := newDevice(t)
	device.Describe("")
	device.WriteFile(kubeletKubeconfig, "{clusters: [{}], users: [{}], contexts: [{}], current-context: x}")
	wantRefusal(t, device, "worker of another cluster")
}

func TestAWrongClockIsNamed(t *testing.T) {
	t.Parallel()
	host := foundedDevice(t).Host()
	for _, now := range []time.Time{time.Unix(0, 0), time.Now().AddDate(11, 0, 0)} {
		if err := checkClock(host, now); err == nil || !strings.Contains(err.Error(), "set the clock") {
			t.Errorf("%s gave %v", now, err)
		}
	}
	planned := newTestSite(t).node("a")
	planned.settle(membershipName, filesName)
	if err := checkClock(planned.Host(), time.Now().AddDate(0, 0, -2)); err == nil {
		t.Error("a time before the site was planned is accepted")
	}
}
