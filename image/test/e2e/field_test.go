//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// hastyBoard shortens the waits that are there for real hardware.
const hastyBoard = `
[plugins.node]
reboot_when_read_only = "5s"
` + promptBoard

// fault is one thing that goes wrong with a ready node. Afterwards it must be ready again.
type fault struct {
	name    string
	inflict func(*testing.T, scenario.Node)
}

func suffer(t *testing.T, node scenario.Node, faults ...fault) {
	awaitSettled(t, node)
	node.Shell(t, "kubectl create configmap acknowledged")
	for _, f := range faults {
		scenario.Step(t, f.name, func(t *testing.T) {
			f.inflict(t, node)
			awaitSettled(t, node)
			node.Await(t, "the first write", "kubectl get configmap acknowledged")
		})
	}
}

// TestFieldFaults runs its faults on several nodes at once, since much of it is waiting.
func TestFieldFaults(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	options := append(withPayload(t), "--config", scenario.File(t, "board.toml", hastyBoard),
		"--add", scenario.File(t, "keelson", "healthcheck_timer=45\n")+":/etc/conf.d/keelson")
	for name, faults := range map[string][]fault{
		"damage": {
			{"images are deleted", imagesAreDeleted},
			{"services keep dying", servicesKeepDying},
			{"the API server dies", apiServerDies},
			{"there is no route", thereIsNoRoute},
			{"a cut spoils files", aCutSpoilsFiles},
			{"the disk fails", theDiskFails},
			{"the disk fills", theDiskFills},
		},
		"silence": {
			{"containerd and the kubelet", servicesHang},
			{"the API server and Keelson", apiServerAndHostHang},
		},
	} {
		for _, init := range []osimage.Init{osimage.Systemd, osimage.OpenRC} {
			name := name + "-" + string(init)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				node := scenario.Up(t, lab, name, slices.Concat(options, []string{"--init", string(init)})...)
				suffer(t, node, faults...)
				scenario.Must(t, node.Rig.Down(t.Context()))
			})
		}
	}
}

func imagesAreDeleted(t *testing.T, node scenario.Node) {
	const names = "ctr images list --quiet 'labels.\"io.cri-containerd.pinned\"==pinned' | grep -v sha256: | sort"
	thaw := deletePayload(t, node)
	others := node.Shell(t, names)
	node.Shell(t, "ctr images remove --sync $(ctr images list --quiet); "+thaw)
	wantPayloadWhole(t, node)
	node.Await(t, "every image to be back, and pinned", `[ "$(`+names+` | grep -v `+payloadImage+`)" = "`+others+`" ]`)
}

// servicesKeepDying kills each more often than either init system allows by default.
func servicesKeepDying(t *testing.T, node scenario.Node) {
	containers := node.Shell(t, containerProcesses)
	node.Shell(t, `for service in containerd kubelet keelson; do
	for life in $(seq 11); do
		until pid=$(pgrep --full "^/usr/bin/$service (--config|run)"); do sleep 0.05; done
		kill -KILL $pid || true
		while [ -e /proc/$pid ]; do sleep 0.05; done
	done &
done
wait`)
	awaitSettled(t, node)
	wantOutput(t, node, containerProcesses, containers)
}

func apiServerDies(t *testing.T, node scenario.Node) {
	old := node.Shell(t, "pid=$(pgrep --exact kube-apiserver); kill -KILL $pid $(pgrep --exact etcd); echo $pid")
	node.Await(t, "a new API server", "pgrep --exact kube-apiserver | grep -vx "+old+"; kubectl get --raw /readyz")
}

func wantLookup(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Await(t, "a look-up of "+rig.ServiceName,
		`set -- $(kubectl get service kube-dns --namespace=kube-system --output=jsonpath={.spec.clusterIP})`+lookupFromAnyPod)
}

func thereIsNoRoute(t *testing.T, node scenario.Node) {
	const (
		standIn    = "ip route show 10.96.0.0/12 | grep ."
		apiService = "curl --fail --silent --max-time 5 --cacert /etc/kubernetes/pki/ca.crt https://10.96.0.1/readyz"
	)
	node.Shell(t, "ip route flush 0.0.0.0/0")
	node.Await(t, "a stand-in route", standIn)
	node.Await(t, "the API's Service", apiService)
	node.Shell(t, "ip route add default dev eth0")
	node.Await(t, "the stand-in to give way", "! { "+standIn+"; }")
	node.Await(t, "the API's Service", apiService)
}

// aCutSpoilsFiles damages files as a power cut does on poor flash. Whatever might repair the
// files too soon is frozen first.
func aCutSpoilsFiles(t *testing.T, node scenario.Node) {
	name := node.Shell(t, "kubectl get nodes --output=name")
	node.Shell(t, `for file in /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state \
		/var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env \
		/var/lib/cni/results/* /etc/cni/net.d/*.conflist /var/lib/keelson/state/plugins/node/name.json \
		/etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/pki/apiserver.key \
			/etc/kubernetes/pki/ca.crt /etc/kubernetes/kubelet.conf; do
	[ -e $file ] || { echo "there is no $file" >&2; exit 1; }
	files="$files $file"
done
pkill -STOP --exact 'keelson|kubelet|containerd'
# The last is there only once a device plugin has registered.
truncate --size=0 $files /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint
truncate --size=16K /var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db
sync --file-system /var`)
	node.Cut(t)
	node.Up(t)
	awaitSettled(t, node)
	wantPayloadWhole(t, node)
	wantLookup(t, node)
	wantOutput(t, node, "kubectl get nodes --output=name; find /var/lib/cni/results -type f -empty", name)
	for _, warning := range []string{"name.json was damaged", "meta.db was damaged"} {
		if status := node.Run(t, "keelson", "status"); !strings.Contains(status, warning) {
			t.Errorf("the status does not say that %s", warning)
		}
	}
}

// theDiskFills boots with no room left, as after a pod has filled the disk.
func theDiskFills(t *testing.T, node scenario.Node) {
	// The lab's disk is a sparse file, and allocating writes nothing to it.
	node.Shell(t, `for size in 1G 32M 1M 4K; do
	while fallocate --length $size /var/filler-$((n += 1)) 2>/dev/null; do :; done
done
sync --file-system /var
[ $(df --output=avail /var | tail -n 1) -lt 1024 ]`)
	node.Cut(t)
	node.Up(t)
	node.Wait(t, "kubernetes-api")
	node.Await(t, "a write", "kubectl create configmap on-a-full-disk")
	node.Await(t, "the kubelet to make room",
		`kubectl get nodes --output=json | jq -e '.items[0].status.conditions[] | select(.type == "DiskPressure") | `+
			`.status == "True"'`)
	wantOutput(t, node, "stat --format=%s /var/lib/keelson/reserve", "0")
	wantPayloadWhole(t, node)
	node.Shell(t, "rm /var/filler-*; sync --file-system /var; keelson reload")
	node.Await(t, "the reserve to be back", "[ -s /var/lib/keelson/reserve ]")
}

// theDiskFails has ext4 do as it does after an I/O error.
func theDiskFails(t *testing.T, node scenario.Node) {
	before := node.BootID(t)
	node.Shell(t, `findmnt --noheadings --output SOURCE /var | grep -q '^/dev/loop' # the node's own disk, and no other
sync --file-system /var
mount --options-mode ignore --options remount,abort /var`)
	node.Await(t, "the status to name the disk", "keelson why | grep 'node-disk.*/var/lib/keelson'")
	node.Await(t, "a reboot", `[ "$(cat /proc/sys/kernel/random/boot_id)" != `+before+` ]`)
}

// freeze stops the processes that have these names, and returns a script that succeeds once they are gone.
func freeze(t *testing.T, node scenario.Node, names ...string) (gone string) {
	t.Helper()
	for _, name := range names {
		pid := node.Shell(t, "pid=$(pgrep --oldest --exact "+name+"); kill -STOP $pid; echo $pid")
		gone += fmt.Sprintf("[ ! -e /proc/%s ] || { echo %s is still frozen; sleep 2; exit 1; }\n", pid, name)
	}
	return gone
}

func servicesHang(t *testing.T, node scenario.Node) {
	containers := node.Shell(t, containerProcesses)
	gone := freeze(t, node, "containerd", "kubelet")
	node.Await(t, "the status to name containerd", "sleep 1; keelson why | grep 'containerd to answer'")
	node.Await(t, "both to be replaced", gone)
	awaitSettled(t, node)
	wantOutput(t, node, containerProcesses, containers)
}

func apiServerAndHostHang(t *testing.T, node scenario.Node) {
	// Its successor shares the mounts again, as it must at a boot under OpenRC.
	node.Shell(t, "mount --make-private /run")
	apiGone, hostGone := freeze(t, node, "kube-apiserver"), freeze(t, node, "keelson")
	node.Await(t, "the watchdog to replace Keelson", hostGone)
	node.Await(t, "the kubelet to replace the API server", apiGone)
	node.Await(t, "shared mounts", "findmnt --noheadings --output PROPAGATION /run | grep shared")
}
