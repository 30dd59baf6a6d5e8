package assets

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	filesName    = "assets-files"
	temporaryAPI = "bootstrap-manifests/bootstrap-kube-apiserver.yaml"
)

type device struct {
	*plugintest.Device
	t *testing.T
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Fatalf("want %q in:\n%s", part, got)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q", part)
	}
	wantText(t, err.Error(), part)
}

// newDevice has freshly rendered assets in its image.
func newDevice(t *testing.T, etcdServers ...string) device {
	t.Helper()
	d := device{plugintest.New(t, New()), t}
	d.Board.Cluster.Engine = assetdir.Engine
	d.render(etcdServers...)
	return d
}

func (d device) render(etcdServers ...string) {
	images := map[string]string{}
	for _, name := range []string{
		assetdir.APIServer, assetdir.ControllerManager, assetdir.Scheduler, assetdir.Etcd, "pause", "kube-proxy", "coredns",
	} {
		images[name] = "example.org/" + name + ":v1.40.2"
	}
	files, err := assetdir.Render(assetdir.Options{
		Cluster: d.Board.Cluster, Images: images, Etcd: assetdir.ExternalEtcd{Servers: etcdServers},
	})
	must(d.t, errors.Join(err, os.RemoveAll(d.Path(assetdir.ImageDir))))
	for name, content := range files {
		must(d.t, os.MkdirAll(filepath.Dir(d.asset(name)), 0o700))
		must(d.t, os.WriteFile(d.asset(name), content, 0o600))
	}
}

func (d device) asset(name string) string { return d.Path(assetdir.ImageDir + "/" + name) }

func (d device) edit(name, from, to string) {
	d.t.Helper()
	content := d.ReadFile(assetdir.ImageDir + "/" + name)
	wantText(d.t, content, from)
	d.WriteFile(assetdir.ImageDir+"/"+name, strings.ReplaceAll(content, from, to))
}

// boot goes as far as the kubelet's start. It also stands for a new plugin process.
func (d device) boot() device {
	d.t.Helper()
	d.Describe("kubelet.healthzPort = 0")
	for _, name := range []string{membershipName, filesName, etcdName, "kubelet"} {
		d.Converge(name)
	}
	return d
}

func (d device) list(dir string) string {
	entries, _ := os.ReadDir(d.Path(dir))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func TestBadAssetsNameTheFileAndTheWayOut(t *testing.T) {
	remove := func(names ...string) func(device) {
		return func(d device) {
			for _, name := range names {
				must(d.t, os.RemoveAll(d.asset(name)))
			}
		}
	}
	for want, spoil := range map[string]func(device){
		"keelson-image assets render":                remove(""),
		"tls/ca.crt must be the cluster's CA":        remove("tls/ca.crt"),
		"auth/kubeconfig must be an administrator's": remove("auth/kubeconfig"),
		"the kubelet needs auth/kubeconfig-kubelet":  remove("tls/ca.key"),
		"reads sa.key, which is in neither":          remove("tls/sa.key"),
		"has no pod that runs kube-apiserver":        remove(temporaryAPI),
		"has no workload that runs kube-scheduler":   remove("manifests/kube-scheduler.yaml"),
		"is for static pods alone":                   func(d device) { d.edit(temporaryAPI, "kind: Pod", "kind: Job") },
		"--secure-port is 443 and 6443":              func(d device) { d.edit(temporaryAPI, "=6443", "=443") },
		"would lose the cluster at the next boot": func(d device) {
			d.edit("bootstrap-manifests/etcd.yaml", "dir=/var/lib", "dir=/tmp")
		},
		"images.toml:3: sandbx: unknown key": func(d device) { d.edit("images.toml", "sandbox", "sandbx") },
		"but cluster.pod_subnet is 10.9.0.0/16": func(d device) {
			d.Board.Cluster.PodSubnet = netip.MustParsePrefix("10.9.0.0/16")
		},
		"the assets engine runs only a control plane":   func(d device) { d.Board.Node.Role = sdk.Worker },
		"/var/lib/keelson/assets/bootstrap-manifests: ": func(d device) { d.WriteFile(assetdir.DeviceDir+"/tls/ca.crt", "") },
	} {
		d := newDevice(t)
		spoil(d)
		_, err := d.TryDescribe("")
		wantError(t, err, want)
	}
}

func TestProgramsAreKnownByWhatTheyRun(t *testing.T) {
	for _, container := range []sdk.Object{
		{"command": []string{"/usr/bin/flock", "/var/lock/api.lock", "/hyperkube", "kube-apiserver", "--secure-port", "443"}},
		{"command": []string{"sh", "-c", "exec /bin/kube-apiserver \\\n  --etcd-prefix /etcd --secure-port='443'"}},
		{"image": "example.org:5000/kube-apiserver@sha256:00", "args": []string{"--secure-port=443"}},
	} {
		pods := []sdk.Object{
			kubeobject.New("v1", "Pod", "", "mine", sdk.Object{"spec": sdk.Object{"containers": []sdk.Object{container}}}),
		}
		p, found := find(pods, assetdir.APIServer)
		if _, isEtcd := find(pods, assetdir.Etcd); !found || isEtcd || p.flag("secure-port") != "443" {
			t.Errorf("%v: found %t, etcd %t, port %q", container, found, isEtcd, p.flag("secure-port"))
		}
	}
}

func TestEtcdAmongTheAssetsGetsOnlyItsOwnKeys(t *testing.T) {
	d := newDevice(t).boot()
	if got := d.list(etcdSecretsDir); got != "etcd-ca.crt etcd.crt etcd.key" {
		t.Errorf("etcd has %s", got)
	}
	wantText(t, d.ReadFile(staticPodDir+"/etcd.yaml"), "path: "+etcdSecretsDir)
}

func TestAnExternalEtcdIsAwaited(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	d := newDevice(t, "http://"+listener.Addr().String()).boot()
	if pods := d.list(staticPodDir); pods != "" {
		t.Errorf("there are static pods: %s", pods)
	}
	must(t, listener.Close())
	wantText(t, d.Check(etcdName).Message, "the external etcd to listen at "+listener.Addr().String())
}

func TestTheKubeletFollowsContributionsAndTheAddress(t *testing.T) {
	d := newDevice(t)
	contributed := sdk.EngineSettings{Kubelet: sdk.Object{"maxPods": 7}, SANs: []string{"vip.example.org"}}
	d.Facts.Contribute(contributed.Contribution())
	d.boot()
	wantText(t, d.ReadFile(kubeletConfigFile), "maxPods: 7")
	wantText(t, strings.Join(d.Check(filesName).Warnings, "\n"),
		"apiserver.crt in /usr/share/keelson/assets is not valid for vip.example.org")

	facts, err := d.Facts.Node(t.Context())
	must(t, err)
	facts.Address = netip.MustParseAddr("198.51.100.7")
	d.Facts.SetNode(facts)
	wantText(t, strings.Join(d.Converge(filesName), "\n"), kubeletCertificate)
	if writes := d.Converge("kubelet"); !slices.Contains(writes, "restart kubelet") {
		t.Errorf("wrote %q", writes)
	}
}

func TestCertificatesOutOfDateAreNamed(t *testing.T) {
	f, err := readFolder(&sdk.Setup{Root: newDevice(t).Root, Board: newDevice(t).Board})
	must(t, err)
	if warnings := f.datesOutOfRange(time.Now()); len(warnings) > 0 {
		t.Errorf("got %q", warnings)
	}
	wantText(t, strings.Join(f.datesOutOfRange(time.Now().AddDate(10, -1, 0)), "\n"),
		"kubeconfig in /usr/share/keelson/assets is valid only until")
	wantText(t, f.datesOutOfRange(time.Unix(0, 0))[0], "set the clock")
}

func TestTheDataRefusesAssetsThatCannotFollowIt(t *testing.T) {
	for want, change := range map[string]func(device){
		"would skip a minor version": func(d device) { d.edit(temporaryAPI, "v1.40", "v1.42") },
		"cannot go back":             func(d device) { d.edit(temporaryAPI, "v1.40", "v1.39") },
		"a cluster with another CA":  func(d device) { d.render() },
	} {
		d := newDevice(t).boot()
		change(d)
		d.Describe("")
		d.Writes()
		wantError(t, d.TryApply(membershipName), want)
		if writes := d.Writes(); len(writes) > 0 {
			t.Errorf("the refusal wrote %q", writes)
		}
	}
}

func TestOnTrialTheOldPodsStay(t *testing.T) {
	d := newDevice(t).boot()
	d.edit(temporaryAPI, "v1.40", "v1.41")
	d.edit("bootstrap-manifests/etcd.yaml", "v1.40", "v1.41")
	for _, step := range []struct{ onTrial, want string }{{"true", ":v1.40"}, {"false", ":v1.41"}} {
		d.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, step.onTrial)
		d.boot().Apply(controlPlaneName)
		wantText(t, d.ReadFile(staticPodDir+"/etcd.yaml"), step.want)
		wantText(t, d.ReadFile(staticPodDir+"/bootstrap-kube-apiserver.yaml"), step.want)
	}
}

func TestAResetErasesTheClusterAndAdmitsNewAssets(t *testing.T) {
	d := newDevice(t).boot()
	d.WriteFile("/var/lib/etcd/member/db", "data")
	d.render()
	d.Describe("")
	d.Run("reset", "--yes")
	d.Apply(membershipName)
	wantText(t, strings.Join(d.Writes(), "\n"), "reboot: to reset the node")
	must(t, os.RemoveAll(d.Path(sdk.RunDir)))
	d.Services.Crash(kubeletService)
	d.boot()
	if _, err := os.Stat(d.Path("/var/lib/etcd/member")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("etcd's data: %v", err)
	}
}

func TestAnUpgradeAloneTakesNoMemoryFromPods(t *testing.T) {
	d := newDevice(t)
	d.WriteFile(kubeletConfigFile, "# of a release that reserves nothing\n")
	if d.boot(); strings.Contains(d.ReadFile(kubeletConfigFile), "kubeReserved") {
		t.Error("the kubelet would reject pods that fitted")
	}
}
