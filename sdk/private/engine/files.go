package engine

import (
	"context"

	"keelson.dev/keelson/sdk"
)

// File is a device path with what it should hold. Only root may read it.
type File struct {
	Path    string
	Content []byte
}

// FileSet works out the files that a component keeps.
type FileSet func(ctx context.Context, host *sdk.Host) ([]File, error)

// Apply writes the files that differ.
func (set FileSet) Apply(ctx context.Context, host *sdk.Host) error {
	files, err := set(ctx, host)
	if err != nil {
		return err
	}
	return WriteFiles(host, files)
}

// Check has drifted if a file differs.
func (set FileSet) Check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	files, err := set(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return CheckFiles(ctx, host, files)
}

// WriteFiles writes those that differ, durably and in order.
func WriteFiles(host *sdk.Host, files []File) error {
	for _, f := range files {
		if err := host.WriteFile(f.Path, f.Content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// CheckFiles has drifted if a file differs.
func CheckFiles(ctx context.Context, host *sdk.Host, files []File) (sdk.Status, error) {
	for _, f := range files {
		if status, err := host.CheckFile(ctx, f.Path, f.Content); !status.Ready {
			return status, err
		}
	}
	return sdk.Ready(), nil
}

// Folders are those that a provider of [sdk.EngineFiles] publishes.
type Folders struct{ CNIConfig, CNIBin, StaticPods, Kubelet string }

// Ready publishes them, with the kubeconfig that the host is to use.
func (f Folders) Ready(kubeconfig string) sdk.Status {
	status := sdk.Ready()
	status.Outputs = map[string]string{
		sdk.OutputKubeconfig:   kubeconfig,
		sdk.OutputCNIConfigDir: f.CNIConfig,
		sdk.OutputCNIBinDir:    f.CNIBin,
		sdk.OutputStaticPodDir: f.StaticPods,
		sdk.OutputKubeletDir:   f.Kubelet,
	}
	return status
}
