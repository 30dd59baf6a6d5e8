package build

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/catalog"
	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/images/archive"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/image/gather"
	"keelson.dev/keelson/sdk"
)

// foldersPlugin applies the board's own manifests. Any other plugin knows which images its operator runs.
const foldersPlugin = "manifests"

var stageSuffix = regexp.MustCompile(`-(pre|post)-\d+$`)

// askForOperatorImages asks the manifests plugin for the folders' objects, as patched.
func (b *builder) askForOperatorImages(ctx context.Context) ([]gather.Likely, error) {
	root := filepath.Join(b.scratch, "root")
	if folders, _ := os.ReadDir(filepath.Join(root, sdk.ManifestsDir)); len(folders) == 0 {
		return nil, nil
	}
	alone := *b.config
	alone.Plugins = map[string]config.Plugin{foldersPlugin: b.config.Plugins[foldersPlugin]}
	snapshot, err := catalog.Survey(ctx, root, &alone, plugins.Options{
		Dir: filepath.Join(root, catalog.PluginDir), Log: hclog.NewNullLogger(), Workstation: true,
		Timing: plugins.Timing{Start: startLimit, Probe: startLimit},
	})
	if err != nil {
		return nil, err
	}
	return b.operatorImages(snapshot)
}

// operatorImages finds the images that the folders name outside pod specs. They
// are guesses, so they are carried but no component on the device waits for them.
func (b *builder) operatorImages(snapshot *catalog.Snapshot) (carried []gather.Likely, _ error) {
	plugin := snapshot.Plugins[foldersPlugin]
	if plugin == nil {
		return nil, nil
	} else if plugin.Fault != "" {
		return nil, fmt.Errorf("plugin %s: %s", foldersPlugin, plugin.Fault)
	}
	var doubts []string
	for _, likely := range gather.OperatorImages(foldersOf(plugin.Components, snapshot.Config.Board.Node.Role)) {
		name, _ := archive.Normalize(likely.Image) // empty if only the operator knows it
		switch {
		case name != "" && (b.omits(name) || b.omits(likely.Image)):
		case likely.Doubt == "":
			carried = append(carried, likely)
		case !snapshot.Config.Board.Images.Pull:
			doubts = append(doubts, likely.String())
		}
	}
	if len(doubts) == 0 {
		return carried, nil
	}
	return nil, fmt.Errorf("a device with no registry could not run these likely images:\n  %s\n"+
		"change each in its manifest, or list the image that will run under `images` in the folder's component.toml; "+
		"one that is not needed goes in build.images.omit", strings.Join(doubts, "\n  "))
}

func foldersOf(components []sdk.Component, role sdk.Role) (folders []gather.Folder) {
	for _, c := range components {
		if len(c.Roles) > 0 && !slices.Contains(c.Roles, role) {
			continue
		}
		name := stageSuffix.ReplaceAllString(c.Name, "")
		if len(folders) == 0 || folders[len(folders)-1].Name != name {
			folders = append(folders, gather.Folder{Name: name})
		}
		last := &folders[len(folders)-1]
		last.Objects, last.Images = append(last.Objects, c.Objects...), append(last.Images, c.Images...)
	}
	return folders
}
