// Package multus gives pods and virtual machines additional network interfaces.
package multus

import (
	"context"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

const (
	name      = "multus"
	nodeName  = "multus-node"
	namespace = "kube-system"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       name,
		Summary:    "Gives pods and virtual machines additional network interfaces",
		Stateless:  true,
		Defaults:   config{Mode: thin},
		Components: describe,
	}
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	multus, err := config.Mode.recipe(imagePluginDir(setup)).Complete(setup, config.Config, sdk.Component{
		Name:  name,
		Roles: addon.WorkloadRoles(),
		Needs: []string{nodeName},
		// Its pod exits if it finds no primary network to wrap. It sets up no pod
		// without asking the API, which it reaches through the Service.
		After:  []string{cni.Primary, "kube-proxy"},
		Before: []string{sdk.PodNetwork},
		Check:  config.Mode.check,
	})
	if err != nil {
		return nil, err
	}
	components := append([]sdk.Component{nodeComponent()}, multus...)
	components = append(components, config.Attachments.localComponent(), config.Attachments.component())
	if len(config.Attachments) > 0 {
		components = append(components, config.Attachments.linksComponent())
	}
	if config.DHCP || slices.Contains(config.Attachments.plugins(), "dhcp") {
		components = append(components, dhcpComponent())
	}
	return components, nil
}

// check looks at the node, since the pod has no readiness probe.
func (m mode) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	configs, err := folders.Configs(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	switch {
	case len(configs) > 0 && configs[0] < generatedConf:
		return sdk.Waiting("%s to be renamed or removed: it sorts before %s, so pods would bypass Multus",
			path.Join(folders.Config, configs[0]), generatedConf), nil
	case !slices.ContainsFunc(configs, func(file string) bool { return file > barrierFile }):
		return sdk.Waiting("a primary pod network's config in %s, for Multus to delegate to", folders.Config), nil
	}
	inUse := generatedConf
	if configs[0] == generatedList {
		inUse = generatedList
	}
	return cni.AwaitFiles(ctx, host, "Multus", path.Join(folders.Bin, m.binary()), path.Join(folders.Config, inUse))
}
