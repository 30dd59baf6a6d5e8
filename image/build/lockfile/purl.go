package lockfile

import (
	"net/url"
	"path"
	"strings"
)

// PackageURL names a program or an image as vulnerability databases do. It is empty for any other input.
func (in Input) PackageURL() string {
	if in.Kind == Image {
		repository, _, _ := strings.Cut(in.Name, "@")
		name, tag, _ := strings.Cut(path.Base(repository), ":")
		qualifiers := url.Values{"repository_url": {path.Join(path.Dir(repository), name)}}
		if tag != "" {
			qualifiers.Set("tag", tag)
		}
		return "pkg:oci/" + name + "@" + url.QueryEscape(in.Digest) + "?" + qualifiers.Encode()
	}
	module := moduleOf(in.Name)
	switch {
	case in.Kind != Program || module == "":
		return ""
	case in.Version == "": // the board's own build
		return "pkg:golang/" + module
	}
	return "pkg:golang/" + module + "@" + url.QueryEscape("v"+strings.TrimPrefix(in.Version, "v"))
}

func moduleOf(program string) string {
	switch name, _, _ := strings.Cut(program, "-"); name {
	case "kubelet", "kubeadm", "kubectl":
		return "k8s.io/kubernetes"
	case "containerd", "ctr":
		return "github.com/containerd/containerd/v2"
	case "runc":
		return "github.com/opencontainers/runc"
	case "k3s":
		return "github.com/k3s-io/k3s"
	}
	return ""
}
