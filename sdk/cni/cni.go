// Package cni is for plugins that add to a node's pod networking, whichever
// engine runs it.
package cni

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	// ImageDir contains the CNI plugins of the OS image.
	ImageDir = "/usr/lib/cni"
	// LibexecDir is where Alpine and Fedora have them instead.
	LibexecDir = "/usr/libexec/cni"
	// Primary is the capability of whichever component gives pods their first interface.
	Primary = "primary-network"
	// Network is the CNI network name that all of Keelson's pod networks share. Sharing it and [LeaseDir] lets
	// one take over from another without giving out an address twice.
	Network = "keelson"
	// LeaseDir is where they record pods' addresses. It is in memory, so that a power cut leaks none.
	LeaseDir = "/run/cni/networks"
)

// Choice is contributed to [sdk.PodNetwork] by the plugin that provides the primary network. It turns the
// node's own bridge off. Two providers are a config error.
type Choice struct {
	// Provider names the network, such as "flannel".
	Provider string `json:"provider,omitempty"`
	// BridgeByDefault says that the node's bridge is used unless there is a Provider.
	BridgeByDefault bool `json:"bridgeByDefault,omitempty"`
}

// NeedsOneLink says whether pods reach only the nodes of this node's own subnet.
func (c Choice) NeedsOneLink() bool {
	return c.Provider == "bridge" || (c.Provider == "" && c.BridgeByDefault)
}

// Contribution addresses the choice to [sdk.PodNetwork].
func (c Choice) Contribution() sdk.Contribution { return sdk.Contribute(sdk.PodNetwork, c) }

// Folders are the writable places where the runtime looks for configs and plugins.
type Folders struct {
	// Config is the device path of the network configs.
	Config string
	// Bin is the device path of the CNI plugins.
	Bin string
}

// Usual returns the folders that upstream manifests assume.
func Usual() Folders { return Folders{Config: "/etc/cni/net.d", Bin: "/opt/cni/bin"} }

// EngineFolders returns the folders that the engine has published.
func EngineFolders(ctx context.Context, host *sdk.Host) (Folders, error) {
	config, configErr := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputCNIConfigDir)
	bin, binErr := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputCNIBinDir)
	return Folders{Config: config, Bin: bin}, errors.Join(configErr, binErr)
}

// Redirect points a workload's volumes at f in place of the [Usual] folders.
func (f Folders) Redirect(workload sdk.Object) {
	moved := map[string]string{Usual().Config: f.Config, Usual().Bin: f.Bin}
	for _, volume := range manifest.PodSpec(workload).Objects("volumes") {
		if dir, ok := moved[volume.String("hostPath", "path")]; ok {
			volume.Set(dir, "hostPath", "path")
		}
	}
}

// Configs watches and lists the config files by name. The runtime uses the first.
func (f Folders) Configs(ctx context.Context, host *sdk.Host) ([]string, error) {
	if err := host.Watch.Paths(ctx, f.Config); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(host.Path(f.Config))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// CheckPlugins waits for the plugins to be in the engine's folder or the image's.
func (f Folders) CheckPlugins(ctx context.Context, host *sdk.Host, plugins ...string) (sdk.Status, error) {
	for _, plugin := range plugins {
		has := func(dir string) bool { return usable(host, path.Join(dir, plugin)) }
		if !has(f.Bin) && !has(ImageDir) && !has(LibexecDir) {
			return sdk.Waiting("the CNI plugin %s: add it to %s in the image", plugin, ImageDir), host.Watch.Paths(ctx, f.Bin)
		}
	}
	return sdk.Ready(), host.Watch.Paths(ctx, f.Bin)
}

// AwaitFiles waits for an add-on's pod to put files on this node.
func AwaitFiles(ctx context.Context, host *sdk.Host, addon string, files ...string) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, files...); err != nil {
		return sdk.Status{}, err
	}
	for _, file := range files {
		if !usable(host, file) {
			return sdk.Waiting("%s's pod to write %s", addon, file), nil
		}
	}
	return sdk.Ready(), nil
}

// usable does not count a file that a power cut left empty.
func usable(host *sdk.Host, file string) bool {
	info, err := os.Stat(host.Path(file))
	return err == nil && info.Size() > 0
}
