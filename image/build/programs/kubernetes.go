package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk/private/download"
)

const kubernetesModule = "k8s.io/kubernetes"

func kubernetesNames() []string {
	return []string{
		"kubeadm", "kubectl", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy",
	}
}

// StaticPods names the control plane's programs, each of which runs as a static pod.
func StaticPods() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

// kubernetesProgram gets the official release, or compiles the same version where that is out of reach.
func (s *Store) kubernetesProgram(ctx context.Context, name string) (string, error) {
	url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", s.releases.kubernetes, s.kubernetes, s.arch, name)
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       fmt.Sprintf("programs/release-%s-%s-%s", name, s.kubernetes, s.arch),
		Doing:     fmt.Sprintf("getting %s %s", name, s.kubernetes),
		Downloads: name + " " + s.kubernetes,
		Fill: func(ctx context.Context, dir string) error {
			out := filepath.Join(dir, name)
			unreachable := downloadVerified(ctx, url, url+".sha256", out)
			if !errors.Is(unreachable, download.ErrUnreachable) {
				return unreachable
			}
			doing := fmt.Sprintf("compiling %s %s, as %s is out of reach", name, s.kubernetes, s.releases.kubernetes)
			if err := s.build(ctx, doing, s.fromSource("cmd/"+name), out); err != nil {
				return errors.Join(unreachable, err)
			}
			return nil
		},
	})
	return filepath.Join(dir, name), err
}

// Conformance compiles Kubernetes's own end-to-end tests, and returns the program.
func (s *Store) Conformance(ctx context.Context) (string, error) {
	program := s.fromSource("test/e2e")
	program.test = true
	return s.compile(ctx, "e2e.test", program)
}

// fromSource stamps the version in as Kubernetes's own build does: kubeadm picks its images by it.
func (s *Store) fromSource(pkg string) goProgram {
	pins := pinsOf(s.minor)
	pins.kubernetes = s.kubernetes
	program := pins.program(kubernetesModule + "/" + pkg)
	for _, stamped := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		program.ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=1"+
			" -X %[1]s.gitMinor=%[3]d -X %[1]s.gitTreeState=archive",
			stamped, s.kubernetes, s.minor)
	}
	return program
}

// stagingModules returns the lines that let a go.mod require Kubernetes. Its own asks for k8s.io/api and
// the like at v0.0.0, which exists only inside its repository; they are published as v0.MINOR.PATCH.
func stagingModules(ctx context.Context, dir, kubernetes string) (string, error) {
	if kubernetes == "" {
		return "", nil
	}
	file, err := run.Output(goCommand(ctx, dir, "list", "-m", "-f", "{{.GoMod}}", kubernetesModule+"@v"+kubernetes))
	if err != nil {
		return "", fmt.Errorf("find the Go module of Kubernetes %s: %w", kubernetes, err)
	}
	goMod, err := os.ReadFile(strings.TrimSpace(file))
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	for _, match := range regexp.MustCompile(`(?m)^\t(k8s\.io/\S+) v0\.0\.0\s`).FindAllSubmatch(goMod, -1) {
		fmt.Fprintf(&lines, "exclude %[1]s v0.0.0\nrequire %[1]s v0%[2]s\n", match[1], strings.TrimPrefix(kubernetes, "1"))
	}
	return lines.String(), nil
}
