//go:build e2e

package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

const deviceKeyFile = "/var/lib/keelson/snapshot-key/identity.txt"

// plainSnapshot returns the content of the first snapshot that matches, whether or not it is encrypted yet.
func plainSnapshot(t *testing.T, node scenario.Node, pattern string) string {
	t.Helper()
	content, err := node.Rig.Run(t.Context(), "sh", "-ec", `set -- /var/lib/keelson/snapshots/`+pattern+`; cat "$1"`)
	scenario.Must(t, err)
	if !strings.HasPrefix(content, "age-encryption.org/") {
		return content
	}
	key, err := age.ParseX25519Identity(node.Run(t, "cat", deviceKeyFile))
	scenario.Must(t, err)
	decrypted, err := age.Decrypt(strings.NewReader(content), key)
	scenario.Must(t, err)
	plain, err := io.ReadAll(decrypted)
	scenario.Must(t, err)
	return string(plain)
}

// wantStockAgeToOpen lists a snapshot with age and tar alone.
func wantStockAgeToOpen(t *testing.T, node scenario.Node, file, key string) {
	t.Helper()
	content, err := node.Rig.Run(t.Context(), "cat", file)
	scenario.Must(t, err)
	list := exec.CommandContext(t.Context(), "sh", "-ec", `age -d -i "$1" | tar -tz`, "sh", scenario.File(t, "key", key))
	list.Stdin = strings.NewReader(content)
	if names, err := list.CombinedOutput(); err != nil || !strings.Contains(string(names), "etcd.db") {
		t.Errorf("age and tar say: %s (%v)", names, err)
	}
}

// foundOnDisk searches every block of the node's disk, free or not, and names the texts that are there.
func foundOnDisk(t *testing.T, node scenario.Node, texts map[string]string) []string {
	t.Helper()
	summary, err := node.Rig.Summary(t.Context())
	scenario.Must(t, err)
	disk, err := os.Open(filepath.Join(filepath.Dir(summary.Console), "disk.img"))
	scenario.Must(t, err)
	defer func() { _ = disk.Close() }()
	const stride, overlap = 1 << 20, 256
	found, chunk := map[string]bool{}, make([]byte, stride+overlap)
	for at := int64(0); ; at += stride {
		if at, err = disk.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return slices.Sorted(maps.Keys(found))
		}
		scenario.Must(t, err)
		size, err := disk.ReadAt(chunk, at)
		if !errors.Is(err, io.EOF) {
			scenario.Must(t, err)
		}
		for name, text := range texts {
			if bytes.Contains(chunk[:size], []byte(text)) {
				found[name] = true
			}
		}
	}
}

// plantMarkers returns what is then on the disk, by where it is.
func plantMarkers(t *testing.T, node scenario.Node) map[string]string {
	t.Helper()
	const in = `plant() { mkdir -p "${1%/*}"; echo "$marker" >>"$1"; }; `
	markers := map[string]string{}
	for name, script := range map[string]string{
		"etcd":                     `kubectl create configmap marked --from-literal=marker="$marker"`,
		"a data folder":            `plant /var/lib/acme/db; ln -s /var/lib/other /var/lib/acme/link`,
		"a pod's folder":           `set -- /var/lib/kubelet/pods/*; plant "$1/marked"`,
		"a pod's log":              `set -- /var/log/pods/*/etcd/*.log; plant "$1"`,
		"the image store":          `plant /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/marked`,
		"state in a backup folder": `plant /var/lib/etcd/.set-aside/old/db`,
		"the system's log": `if [ -d /run/systemd/system ]; then echo "$marker" | systemd-cat; journalctl --sync
			else plant /var/log/keelson.log; fi`,
		"a provisioned volume": `plant /var/lib/volumes/pvc-1_default_db/db
			echo '{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pvc-1"}, "spec": {
				"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"},
				"hostPath": {"path": "/var/lib/volumes/pvc-1_default_db"}}}' | kubectl create --filename=-`,
	} {
		markers[name] = rand.Text()
		node.Shell(t, "marker="+markers[name]+"; "+in+script)
	}
	markers["the CA's key"] = node.Shell(t, "sed -n 2p /etc/kubernetes/pki/ca.key")
	markers["the device's key"] = node.Run(t, "cat", deviceKeyFile)
	markers["a snapshot"] = node.Shell(t, "sed -n 3p /var/lib/keelson/snapshots/manual-*")
	node.Shell(t, "mkdir /var/lib/other; echo kept >/var/lib/other/file; sync")
	return markers
}

func TestSafeFactoryResetLeavesNothingOnTheDisk(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		board := scenario.File(t, "board.toml", "[plugins.node]\ndata_folders = ['/var/lib/acme']\n")
		node := scenario.Up(t, scenario.NewLab(t), "a", "--init", string(init), "--config", board)
		node.Wait(t)
		id := node.Shell(t, clusterID)
		snapshot := node.Shell(t, "keelson cluster snapshot")
		wantStockAgeToOpen(t, node, snapshot, node.Shell(t, "keelson cluster snapshot-key"))
		markers := plantMarkers(t, node)
		if found := foundOnDisk(t, node, markers); len(found) != len(markers) {
			t.Fatalf("before the reset the search finds only %q", found)
		}

		rebootedBy(t, node, "keelson reset --yes --factory")
		node.Await(t, "the erasing to begin", "[ ! -e /var/lib/acme/db ]")
		node.Cut(t)
		node.Up(t)
		node.Await(t, "the reset to finish", "[ ! -e /var/lib/keelson/kubeadm/change.json ]")
		node.Wait(t)
		if now := node.Shell(t, clusterID); now == id {
			t.Error("it is the same cluster")
		}
		if status := node.Shell(t, "cat /var/lib/other/file; keelson status"); strings.Contains(status, "passed over") {
			t.Error(status)
		}
		if found := foundOnDisk(t, node, markers); len(found) > 0 {
			t.Errorf("these are still on the disk: %q", found)
		}
	})
}
