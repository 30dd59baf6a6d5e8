package build

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
)

const (
	// reservedPlugins have their names, and the folders of those names, whether they are carried or not. The list
	// must not grow: a board may be using any other name for an add-on or a vendor's plugin.
	reservedPlugins = `access assets boost cdi control-agent descheduler flannel k3s kube-vip kubeadm kubevirt longhorn
		manifests multus node proxy sriov tie-breaker upgrade`
	failover     = "failover"
	localStorage = "local-storage"
)

func isReservedPlugin(name string) bool {
	return slices.Contains(strings.Fields(reservedPlugins), name)
}

// isVendors says whether the board brings the program of a plugin.
func (b *Builder) isVendors(plugin string) bool {
	_, isFile := b.Parts.Board[path.Join(catalog.PluginDir, plugin)]
	return isFile || b.Settings.Plugins[plugin] != ""
}

// turnOn enables one of Keelson's plugins with a drop-in, unless the board has that file or its own such plugin.
// The table is empty, so it overrides none of the board's keys, not even "enabled".
func (b *Builder) turnOn(plugin, comment string) {
	dropIn := dropInDir + "/00-" + plugin + ".toml"
	if _, taken := b.Parts.Board[dropIn]; !taken && !b.isVendors(plugin) {
		b.Parts.Board.Text(dropIn, comment+"[plugins."+plugin+"]\n")
	}
}

// isPluginsFolder says whether an add-on belongs to the plugin of its name, and is no app.
func (b *Builder) isPluginsFolder(name string) bool {
	_, hasTable := b.Config.Plugins[name]
	return b.isVendors(name) || isReservedPlugin(name) || (hasTable && !slices.Contains(b.firstParty, name))
}

// checkPluginNames refuses what a device would take for part of one of Keelson's plugins, and so would not apply.
func (b *Builder) checkPluginNames() (clashes error) {
	files := tree.Merge(b.Parts.Manifests, b.Parts.Board)
	for _, name := range b.firstParty {
		switch {
		case b.Config == nil || !b.wants(name) || isReservedPlugin(name):
		case (name == failover || name == localStorage) && b.isVendors(name): // the config enables them unasked
			clashes = errors.Join(clashes, fmt.Errorf("the vendor's plugin %s has the name of one of Keelson's, "+
				"which runs by default; rename it, in build.plugins and in its [plugins.%[1]s] table", name))
		case !b.isVendors(name) && len(files.Below(path.Join(sdk.ManifestsDir, name))) > 0:
			clashes = errors.Join(clashes, fmt.Errorf("%s has the name of Keelson's plugin %s, which the image carries; "+
				"rename the add-on, or leave the plugin out with plugins.%[2]s.enabled = false and no build.spare_plugins entry",
				b.addonKey(name), name))
		}
	}
	return clashes
}

// addonKey returns the key of the board that brings an add-on.
func (b *Builder) addonKey(name string) string {
	switch {
	case b.Settings.Addons[name] != "":
		return "build.addons." + name
	case b.Settings.Charts[name].Chart != "":
		return "build.charts." + name
	case b.Settings.Kustomizations[name].Path != "":
		return "build.kustomizations." + name
	}
	return "the folder " + path.Join(sdk.ManifestsDir, name)
}
