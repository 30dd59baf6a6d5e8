package charts

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk/private/textfile"
)

// template runs helm with nothing of the user's: no cluster, plugin, repository or time zone.
func template(ctx context.Context, opts Options) (string, error) {
	for _, file := range append([]string{opts.Chart}, opts.Values...) {
		if textfile.IsLFSPointer(file) {
			return "", fmt.Errorf("%s: %w", file, textfile.ErrLFSPointer)
		}
	}
	chart, err := localPath(opts.Chart)
	if err != nil {
		return "", fmt.Errorf("%w; give a chart's folder or its .tgz, as helm pull saves it", err)
	}
	args := []string{
		"template", opts.Name, chart, "--include-crds", "--namespace=" + opts.Namespace, "--kube-version=" + opts.Kubernetes,
	}
	for _, file := range opts.Values {
		if file, err = localPath(file); err != nil {
			return "", fmt.Errorf("read its values: %w", err)
		}
		args = append(args, "--values="+listItem(file))
	}
	for _, version := range opts.APIVersions {
		args = append(args, "--api-versions="+version)
	}
	home, err := os.MkdirTemp("", "keelson-helm-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(home) }()
	cmd := exec.CommandContext(ctx, opts.Helm, args...)
	cmd.Env = []string{"HOME=" + home, "TZ=UTC", "KUBECONFIG=" + filepath.Join(home, "none")}
	return run.Output(cmd)
}

// localPath keeps helm from taking a mistyped path for a repository or a URL.
func localPath(path string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// listItem quotes text for a flag that is split at commas.
func listItem(text string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{{text}}) // a builder takes every write
	return strings.TrimSuffix(line.String(), "\n")
}
