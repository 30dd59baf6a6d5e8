package build

import (
	"testing"

	"keelson.dev/keelson/image/build/lockfile"
)

func TestTheSBOMGivesProgramsAndImagesAPackageURL(t *testing.T) {
	program := func(name, version string) lockfile.Input {
		return lockfile.Input{Kind: lockfile.Program, Name: name, Version: version}
	}
	image := lockfile.Input{Kind: lockfile.Image, Name: "a.io:5000/b/c:1", Digest: "sha256:ab"}
	for input, want := range map[lockfile.Input]string{
		program("kubelet", "1.37.2"):                "pkg:golang/k8s.io/kubernetes@v1.37.2",
		program("containerd-shim-runc-v2", "2.4.2"): "pkg:golang/github.com/containerd/containerd/v2@v2.4.2",
		program("runc", ""):                         "pkg:golang/github.com/opencontainers/runc",
		program("k3s", "v1.37.2+k3s1"):              "pkg:golang/github.com/k3s-io/k3s@v1.37.2%2Bk3s1",
		program("libseccomp.so.2", ""):              "",

		image: "pkg:oci/c@sha256%3Aab?repository_url=a.io%3A5000%2Fb%2Fc&tag=1",
	} {
		if got := componentOf(input).PackageURL; got != want {
			t.Errorf("%s: got %q, want %q", input.Name, got, want)
		}
	}
}
