package lab

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

func TestAFinishedRootGetsTheLabsLayerAndTheUsersChanges(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Skip(t, "needs root, to make a whiteout")
	}
	dir, files := filepath.Join(t.TempDir(), "files"), tree.Tree{}
	files.Text("/root/usr/lib/libc", "")
	files.Link("/root/lib", "usr/lib")
	files.Text("/root/etc/keelson/config.toml", "cluster.engine = 'assets'")
	files.Text("/k3s.toml", "cluster.engine = 'k3s'")
	files.Text("/faulty.toml", "cluster.engin = 'k3s'")
	if err := files.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	engines := map[string]string{"": "assets", dir + "/k3s.toml": "k3s", dir + "/faulty.toml": "kubeadm"}
	for config, engine := range engines {
		image, err := buildLayers(t.Context(), c, Spec{
			Init: osimage.Systemd, Root: dir + "/root", Config: config,
			Add: []Addition{{Source: dir + "/k3s.toml", Dest: "/lib/added"}}, Remove: []string{"/lib/libc"},
		})
		if err != nil {
			t.Fatal(err)
		}
		root := osimage.Root(image.Layers)
		if _, err := root.File("/usr/lib/added"); err != nil {
			t.Error(err)
		}
		if _, err := root.File("/usr/lib/libc"); err == nil {
			t.Error("the removed file is still there")
		}
		file, _ := root.File(dropInFile)
		if text, err := os.ReadFile(file); err != nil || !strings.HasSuffix(string(text), engineTable(engine)) {
			t.Errorf("with the config %q, the lab's drop-in is not for %s: %s (%v)", config, engine, text, err)
		}
	}
}
