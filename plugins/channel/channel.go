// Package channel is the plugin that follows a signed channel, and installs the releases and apps that it offers.
//
// It installs nothing itself. Files are named for their subject:
//   - poll keeps the latest channel that can be trusted, from the server in origin or from a stick.
//   - survey finds the next step: standing and decision say what the site will take, and who decides.
//   - alone asks the upgrade plugin for a release, rollout asks the control agent, and apps the manifests plugin.
//   - relay hands those the files, so that none of them needs a credential or a stick.
//   - outcome and command tell people.
package channel

import (
	"context"
	"sync"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
)

const (
	name      = "channel"
	pollName  = "channel-poll"
	appsName  = "channel-apps"
	stickName = "channel-stick"
	filesName = "channel-files"

	runDir = sdk.RunDir + "/channel"
	// port is the relay's on the loopback, and that of a stick's files at the node's address.
	port = 6438
)

// New returns the plugin.
func New() sdk.Plugin { return definition(port) }

// process is what outlives a change of config. Check finds that a new process has lost it, and Apply makes it again.
type process struct {
	relay    relay
	exchange *sitefiles.Exchange
	// polling is held while the view is replaced, or the stick is mounted.
	polling sync.Mutex
}

// node is what all the components share.
type node struct {
	config
	board sdk.Board
	*process
}

func definition(port uint16) sdk.Plugin {
	shared := &process{relay: relay{port: port}, exchange: sitefiles.New(filesName, port)}
	return sdk.Definition[config]{
		Name:      name,
		Summary:   "Installs the releases and apps that a signed channel offers to this site",
		Stateless: true,
		Defaults:  defaults(),
		Components: func(setup *sdk.Setup, c config) ([]sdk.Component, error) {
			return node{c, setup.Board, shared}.components(), nil
		},
	}
}

// polls is false on the nodes that only follow what a control plane has decided.
func (n node) polls() bool { return n.board.Node.Role == sdk.ControlPlane && n.isSet() }

func (n node) components() []sdk.Component {
	main := plan.Planner(n.plan).BestEffort(name, sdk.Identity)
	main.After = []string{pollName, sdk.Slot, sdk.KubernetesAPI}
	main.Reads = []sdk.Rule{{APIGroups: []string{"keelson.dev"}, Resources: []string{"osupgrades"}}}
	main.Commands, main.Remove = []sdk.Command{n.command()}, n.remove
	main.Stop = func(context.Context, *sdk.Host) error { return n.relay.listen(false) }
	components := []sdk.Component{main}
	if n.polls() {
		components = append(components, n.pollComponent(), n.appsComponent())
	}
	if n.polls() && n.StickLabel != "" {
		components = append(components, n.stickComponent())
	}
	if n.StickLabel != "" && n.board.Cluster.Engine != "" {
		components = append(components, n.filesComponent())
	}
	return components
}
