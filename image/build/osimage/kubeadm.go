package osimage

import (
	"context"
	"os/exec"
	"path"
	"strings"

	"keelson.dev/keelson/image/internal/run"
)

// ControlPlaneImages returns the images that a kubeadm names, by program.
func ControlPlaneImages(ctx context.Context, kubeadm string) (map[string]string, error) {
	// Told no version, kubeadm would ask the internet for one.
	version, err := run.Output(exec.CommandContext(ctx, kubeadm, "version", "--output=short"))
	if err != nil {
		return nil, err
	}
	args := []string{"config", "images", "list", "--kubernetes-version", strings.TrimSpace(version)}
	names, err := run.Output(exec.CommandContext(ctx, kubeadm, args...))
	images := map[string]string{}
	for name := range strings.FieldsSeq(names) {
		images[ProgramOf(name)] = name
	}
	return images, err
}

// ProgramOf turns registry.k8s.io/coredns/coredns:v1.12.1 into coredns.
func ProgramOf(image string) string {
	program, _, _ := strings.Cut(path.Base(image), ":")
	return program
}
