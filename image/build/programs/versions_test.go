package programs

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

func TestStepsLeadThroughEveryMinorBetween(t *testing.T) {
	for _, test := range []struct {
		from, to string
		want     []string
	}{
		{"1.34.0", "1.37.2", []string{"1.35.4", "1.36.3"}},
		{"v1.33.4", "1.35.0", []string{"1.34.3"}},
		{"1.36.0", "1.37.2", nil},
		{"1.37.0", "1.37.2", nil},
	} {
		if got, err := VersionsBetween(test.from, test.to); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("from %s to %s: got %q and %v, want %q", test.from, test.to, got, err, test.want)
		}
	}
	if _, err := VersionsBetween("1.31.0", "1.37.2"); err == nil || !strings.Contains(err.Error(), "through 1.32") {
		t.Errorf("got %v, want an error that names the minor with no pin", err)
	}
}

func TestEtcdAndCoreDNSAreThoseThatKubeadmNames(t *testing.T) {
	kubeadm := testenv.Program(t, "kubeadm")
	ask := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), kubeadm, args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(out))
	}
	version := ask("version", "--output=short")
	parsed, err := parseKubernetes(version)
	if err != nil {
		t.Fatal(err)
	}
	images := strings.Fields(ask("config", "images", "list", "--kubernetes-version", version))
	pinned := pinsOf(parsed.Minor)
	for _, want := range []string{"registry.k8s.io/etcd:" + pinned.etcd[1:] + "-0",
		"registry.k8s.io/coredns/coredns:" + pinned.coredns} {
		if !slices.Contains(images, want) {
			t.Errorf("kubeadm %s names %q, and not %s", version, images, want)
		}
	}
}
