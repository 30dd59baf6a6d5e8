//go:build e2e

package scenario

import (
	"os"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

// RealK3s names the variable with the path of a real k3s.
const RealK3s = "KEELSON_K3S"

// WithK3s returns the options of `lab up` that add the real k3s, or else its stand-in.
func WithK3s(t *testing.T) []string {
	t.Helper()
	c, err := cache.Default(os.Stderr)
	Must(t, err)
	store, err := programs.NewStore(c, programs.Options{})
	Must(t, err)
	if program := os.Getenv(RealK3s); program != "" {
		return []string{"--add", program + ":" + k3srelease.Program, "--add", labImageList(t, store)}
	}
	t.Logf("k3s is played by a stand-in: set %s to the absolute path of a real one", RealK3s)
	paths, err := store.Get(t.Context(), "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler",
		"kube-proxy", "kubelet", "kubectl")
	Must(t, err)
	standIn, err := fixture.Folder(t.TempDir()).CompileK3s(t.Context())
	Must(t, err)
	const dir = ":/usr/libexec/k3s-standin/"
	options := []string{
		"--add", standIn + ":" + k3srelease.Program,
		"--add", labImageList(t, store),
		"--add", File(t, "version", "v"+store.Kubernetes()) + dir,
		// For nft, as in kube-proxy's image.
		"--add", File(t, "protocols", "tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n") + ":/etc/",
		// The stand-in serves its agents on a port of its own.
		"--add", File(t, "k3s.toml", "plugins.firewall.ports.agents.port = '6445/tcp'\n") + ":/etc/keelson/config.d/",
	}
	for name, path := range paths {
		options = append(options, "--add", path+dir+name)
	}
	return options
}

// labImageList has k3s take the pause and CoreDNS images that the lab assembles.
func labImageList(t *testing.T, store *programs.Store) string {
	t.Helper()
	paths, err := store.Get(t.Context(), "kubeadm")
	Must(t, err)
	images, err := osimage.ControlPlaneImages(t.Context(), paths["kubeadm"])
	Must(t, err)
	return File(t, "images.txt", images["pause"]+"\n"+images["coredns"]+"\n") + ":" + k3srelease.ImageList
}
