// Package backup is the plugin that copies a node's data to a restic repository, and brings it back on a blank device.
//
// Each node has a repository of its own. Files are named for their subject:
//   - config, location and credentials read the table; restic and locks run the program; catalog reads the repository.
//   - schedule says when take makes a backup, of what folders finds. prune deletes.
//   - pause holds pods still, and resume lets them go on.
//   - search and oldbox decide whether a blank device replaces another, and restore does it.
//   - longhorn and longhornrestore have Longhorn do the same for its volumes.
package backup

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	dataDir = sdk.StateDir + "/backup"
	runDir  = sdk.RunDir + "/backup"

	kubeletPort = 10250
)

// New returns the plugin.
func New() sdk.Plugin { return definition([]uint16{controlplane.APIPort, kubeletPort}) }

// node is what all the components share.
type node struct {
	config
	board sdk.Board
	// ports are those at which a node that runs shows a certificate with its name.
	ports []uint16
}

func definition(ports []uint16) sdk.Plugin {
	return sdk.Definition[config]{
		Name:      recovery.Plugin,
		Summary:   "Backs up the cluster's state and volumes with restic, and restores a blank device",
		Stateless: true,
		Defaults:  defaults(),
		Components: func(setup *sdk.Setup, c config) ([]sdk.Component, error) {
			return node{c, setup.Board, ports}.components(setup), nil
		},
	}
}

func (n node) components(setup *sdk.Setup) []sdk.Component {
	if n.board.Cluster.Engine == "" {
		return []sdk.Component{{Name: sdk.Backup, BestEffort: true, NotApplicable: "the device runs no cluster"}}
	}
	components := []sdk.Component{{Name: sdk.Backup, BestEffort: true, Check: checkUnconfigured}}
	if n.Repository != "" {
		components = []sdk.Component{n.scheduleComponent(), n.searchComponent(), n.restoreComponent()}
	}
	components[0].Requires.Programs = n.programs()
	components[0].Commands = []sdk.Command{n.command()}
	components = append(components, resumeComponent())
	if slices.Contains(setup.Installed, "longhorn") {
		components = append(components, n.longhornComponents()...)
	}
	return components
}

func (n node) programs() []string {
	programs := []string{"ctr", "nice", "restic", "sh", "timeout"}
	switch at, _ := parseLocation(n.Repository); at.kind { // it is valid, or empty
	case onSFTP:
		return append(programs, "ssh")
	case onDisk:
		return append(programs, "mount", "unshare")
	}
	return programs
}

func checkUnconfigured(context.Context, *sdk.Host) (sdk.Status, error) {
	return sdk.Ready().WithWarning("%v", errNoRepository), nil
}
