// Package network configures the device's interfaces through NetworkManager, and undoes a change that cuts the
// device off.
package network

import (
	"encoding/json"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	componentName = "network"
	// outputMetered is "true" while a default route leaves by a backup link, and otherwise "false".
	outputMetered = "metered"
)

// New returns the plugin.
func New() sdk.Plugin { return definition(netlinkKernel{}, time.Second) }

// definition takes the pause between two looks at who answers.
func definition(kernel kernel, pause time.Duration) sdk.Definition[config] {
	return sdk.Definition[config]{
		Name:      "network",
		Summary:   "Configures addresses, VLANs, bonds, bridges, Wi-Fi and a mobile link, through NetworkManager",
		Stateless: true,
		Defaults:  defaults(),
		Components: func(setup *sdk.Setup, config config) ([]sdk.Component, error) {
			if err := config.validateWith(setup.Board); err != nil {
				return nil, err
			}
			n := network{config: config, table: setup.Config, cluster: setup.Board.Cluster, kernel: kernel, pause: pause}
			return []sdk.Component{n.component(), resolverComponent()}, nil
		},
	}
}

// network is the component that keeps the links as the config has them.
type network struct {
	config config
	// table is the config as it was written.
	table   json.RawMessage
	cluster sdk.ClusterConfig
	kernel  kernel
	pause   time.Duration
}

func (n network) component() sdk.Component {
	return sdk.Component{
		Name: componentName,
		// The node would otherwise hold on to an address that dhcpcd had, or one that is only being tried.
		Before: []string{sdk.Identity, "node-address", "node-secondary-address"},
		// An Apply must not be cut off while it waits for an answer.
		Stall:         n.config.UndoAfter + 5*time.Minute,
		Apply:         n.apply,
		Check:         n.check,
		Requires:      n.config.requires(),
		Contributions: []sdk.Contribution{sdk.DeviceData{Paths: []string{managerStateDir}}.Contribution()},
	}
}

func (c config) requires() sdk.Requirements {
	r := sdk.Requirements{
		Programs:       []string{"NetworkManager", "nmcli", "dbus-daemon|dbus-broker"},
		Writable:       []string{managerStateDir},
		Disabled:       []string{"NetworkManager", "networkmanager"},
		ServiceConfigs: map[string]string{service: managerConfigFile},
	}
	if len(c.Bond) > 0 {
		r.KernelOptions = append(r.KernelOptions, "CONFIG_BONDING")
	}
	if len(c.VLAN) > 0 {
		r.KernelOptions = append(r.KernelOptions, "CONFIG_VLAN_8021Q")
	}
	if len(c.Bridge) > 0 {
		r.KernelOptions, r.Programs = append(r.KernelOptions, "CONFIG_BRIDGE"), append(r.Programs, "nft")
	}
	if len(c.WiFi) > 0 {
		r.KernelOptions, r.Programs = append(r.KernelOptions, "CONFIG_CFG80211"), append(r.Programs, "wpa_supplicant")
	}
	if c.Mobile != nil {
		r.Programs = append(r.Programs, "ModemManager")
	}
	return r
}
