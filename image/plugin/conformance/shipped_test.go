package conformance

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/assetdir"
)

func TestEveryShippedPluginConforms(t *testing.T) {
	bin := t.TempDir()
	build(t, bin, "./cmd/keelson-plugins", "./sdk/examples/...")
	multiCall := filepath.Join(bin, "keelson-plugins")
	listed, err := exec.CommandContext(t.Context(), multiCall, "--list").Output()
	must(t, err)
	for name := range strings.FieldsSeq(string(listed)) {
		must(t, os.Symlink(multiCall, filepath.Join(bin, name)))
	}
	for _, name := range append(strings.Fields(string(listed)), "accelerator", "recorder", "usbreader") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			config := "[plugins." + name + "]\n" + prepare(t, name, root)
			// Some change routes and dial the kubelet, which no Root stands in front of.
			report := run(t, Options{
				Plugin: filepath.Join(bin, name), Root: root, Config: file(t, t.TempDir(), "board.toml", config),
				Worker: worker(), NeedIsolation: true,
			})
			for _, result := range report.With(Failed, Blocked) {
				// It talks to a running etcd, so the end-to-end scenarios cover it.
				if result.Component != "etcd-member" || result.Outcome == Failed {
					t.Errorf("%+v", result)
				}
			}
			want(t, report, Applies, Passed, "")
		})
	}
}

func build(t *testing.T, bin string, packages ...string) {
	// Reading the sources keeps "go test" from reusing a result after they change.
	for _, dir := range []string{"../../../plugins", "../../../sdk", "../../../cmd/keelson-plugins"} {
		must(t, filepath.Walk(dir, func(_ string, _ fs.FileInfo, err error) error { return err }))
	}
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"build", "-ldflags=-s -w", "-o", bin}, packages...)...)
	cmd.Dir = "../../.."
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

const mounts = `1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
2 1 0:2 / /sys/fs/cgroup rw shared:2 - cgroup2 cgroup2 rw
`

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: a,
  contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:6443", certificate-authority-data: Y2E=}}]}`

// prepare gives a plugin the files that its Applies need, and returns its table.
func prepare(t *testing.T, name, root string) (table string) {
	switch name {
	case "node":
		file(t, root, "proc/self/mountinfo", mounts)
		file(t, root, "sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory pids\n")
		file(t, root, "proc/sys/net/ipv4/ip_forward", "0\n")
		file(t, root, "proc/sys/kernel/hostname", "node-1\n")
		file(t, root, "var/lib/kubelet/cpu_manager_state", "{}")
		for _, program := range []string{"bridge", "host-local", "portmap"} {
			file(t, root, "usr/lib/cni/"+program, "")
		}
		return "fallback_after = '0s'\ndisk_reserve = '1MiB'"
	case "kubeadm":
		must(t, os.MkdirAll(root+"/usr/bin", 0o755))
		must(t, os.Symlink(testenv.Program(t, "kubeadm"), root+"/usr/bin/kubeadm"))
	case "k3s":
		must(t, os.Chmod(file(t, root, "usr/bin/k3s", "#!/bin/sh\necho k3s version v1.34.3+k3s1\n"), 0o755))
		return "[cluster]\nengine = 'k3s'"
	case "assets":
		renderAssets(t, root)
		return "[cluster]\nengine = 'assets'"
	case "manifests":
		file(t, root, sdk.ManifestsDir+"/greeting/greeting.yaml",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting, namespace: default}}")
	case "longhorn":
		addontest.Install(t, root, name)
		file(t, root, "proc/self/mountinfo", mounts)
	case "kubevirt", "cdi", "multus", "flannel", "descheduler":
		addontest.Install(t, root, name)
	case "sriov":
		addontest.Install(t, root, name)
		for attribute, value := range map[string]string{"class": "0x020000", "sriov_totalvfs": "8", "sriov_numvfs": "0"} {
			file(t, root, "sys/bus/pci/devices/0000:3b:00.0/"+attribute, value+"\n")
		}
		return `cards = [{device = "0000:3b:00.0", functions = 4}]`
	case "kube-vip":
		addontest.Install(t, root, name)
		file(t, root, "etc/kubernetes/admin.conf", kubeconfig)
		return "ranges = ['192.0.2.20-192.0.2.30']\n[cluster]\nendpoint = '192.0.2.9:6443'"
	case "sealed":
		file(t, root, "proc/self/mountinfo", mounts)
	case "failover":
		return "[cluster]\nendpoint = '192.0.2.9:6443'"
	case "channel":
		return "url = '/srv/fleet'\nstick_label = 'FLEET'"
	case "tie-breaker":
		return "[node]\nrole = 'witness'"
	case "boost":
		file(t, root, "sys/fs/cgroup/cpuset.cpus.effective", "0-3\n")
		file(t, root, "sys/fs/cgroup/system.slice/cpuset.cpus", "0\n")
		return "cgroups = ['system.slice']"
	case "network":
		must(t, os.Chmod(file(t, root, "usr/bin/nmcli", "#!/bin/sh\n"), 0o755))
	case "time":
		file(t, root, "run/chrony/chronyd.pid", "1\n")
		must(t, os.Chmod(file(t, root, "usr/bin/chronyc", "#!/bin/sh\necho 7F7F0101,,15,0,0.0\n"), 0o755))
	case "login":
		file(t, root, "run/keelson/login/sshd.pid", "1\n")
		return "keys = ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID7DxY2c+qTQ6VVGiM53db4Bk9z7rSkL5k49w6OfTs8O']"
	case "proxy":
		return `url = "http://127.0.0.1:3128"`
	case "access":
		file(t, root, "etc/kubernetes/admin.conf", kubeconfig)
		return "kubeconfig = '/run/access/admin'\ndebug.kubeconfig = '/run/access/debug'"
	case "usbreader":
		must(t, os.CopyFS(root, os.DirFS("../../../sdk/examples/usbreader/testdata/root")))
	case "accelerator":
		file(t, root, "sys/bus/pci/devices/0000:03:00.0/vendor", "0x1234\n")
		file(t, root, "sys/bus/pci/devices/0000:03:00.0/device", "0x00ac\n")
	}
	return ""
}

func renderAssets(t *testing.T, root string) {
	images := map[string]string{}
	for _, name := range []string{
		assetdir.APIServer, assetdir.ControllerManager, assetdir.Scheduler, assetdir.Etcd, "pause", "kube-proxy", "coredns",
	} {
		images[name] = "example.org/" + name + ":v1.34.3"
	}
	files, err := assetdir.Render(assetdir.Options{Cluster: memhost.DefaultBoard().Cluster, Images: images})
	must(t, err)
	for name, content := range files {
		file(t, root, assetdir.ImageDir+"/"+name, string(content))
	}
}
