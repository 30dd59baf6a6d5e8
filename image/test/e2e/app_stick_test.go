//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

// plugIn stands in for the kernel, which lists the workstation's disks to a node in namespaces and sends it no events.
const plugIn = `printf 'major minor  #blocks  name\n\n 253 16 65536 vdb\n' >/run/partitions
mount --bind /run/partitions /proc/partitions
keelson reload`

// writeStick puts a filesystem with a folder's files on the node's first data disk.
func writeStick(t *testing.T, node scenario.Node, label, files string) {
	t.Helper()
	stick := filepath.Join(t.TempDir(), "stick")
	inCheckout(t, "mkfs.ext4", "-q", "-L", label, "-d", files, stick, "32M")
	content, err := os.Open(stick)
	scenario.Must(t, err)
	defer func() { _ = content.Close() }()
	write := node.Rig.Command(t.Context(), "dd", "of=/dev/vdb", "bs=1M", "conv=fsync", "status=none")
	write.Stdin = content
	scenario.Must(t, run.Quiet(write))
}

// kustomize turns the shop's folder into a kustomization that labels its objects.
func (s shop) kustomize(t *testing.T) {
	t.Helper()
	board, err := os.ReadFile(s.Board())
	scenario.Must(t, err)
	for file, content := range map[string]string{
		"board.toml": strings.Replace(string(board), `addons.shop = "shop"`,
			`kustomizations.shop = { path = "shop", component = "shop/component.toml" }`, 1),
		"shop/kustomization.yaml": "resources: [shop.yaml]\nlabels: [{pairs: {overlay: edge}}]\n",
	} {
		_, err := s.Write(file, content)
		scenario.Must(t, err)
	}
}

// TestAppFromAStick ships the next version of a kustomization on a USB stick.
func TestAppFromAStick(t *testing.T) {
	scenario.Soak(t)
	s := newShop(t, "[plugins.manifests]\nstick_label = 'KEELSON-APP'\n")
	s.kustomize(t)
	node := scenario.Up(t, scenario.NewLab(t), "n1", append(s.freeze(t), "--disk", "stick=64MiB")...)
	bundle := s.pack(t, fixture.AppVersion{Word: "two", Layer: "2", Component: quickSettle}, "1.1", "supplier")
	awaitShop(t, node, "1.0 image ready", "one")

	files := t.TempDir()
	inCheckout(t, "cp", bundle, files)
	writeStick(t, node, "KEELSON-APP", files)
	node.Shell(t, plugIn)

	awaitShop(t, node, "1.1 bundle ready", "two")
	wantOutput(t, node, "kubectl -n shop get deployments --selector overlay=edge -o name", "deployment.apps/shop")
}
