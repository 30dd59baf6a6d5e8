package multus

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	linksName = "multus-links"
	linkDir   = "/sys/class/net"
	// defaultBridge is the bridge plugin's.
	defaultBridge = "cni0"
)

// linksComponent is best-effort, since no release can bring a card or a cable
// that a node lacks, and a trial that waited for one would fall back for ever.
func (all attachments) linksComponent() sdk.Component {
	return sdk.Component{
		Name: linksName, Roles: addon.WorkloadRoles(), Needs: []string{sdk.Identity}, BestEffort: true, Check: all.checkLinks,
	}
}

// checkLinks looks at this node's interfaces that the attachments build on.
func (all attachments) checkLinks(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, a := range all {
		if status, err := a.checkLink(ctx, host, node); !status.Ready || err != nil {
			return status, err
		}
	}
	return sdk.Ready(), nil
}

// checkLink looks at the first plugin only, since that may make what a later one uses.
func (a attachment) checkLink(ctx context.Context, host *sdk.Host, node sdk.NodeFacts) (sdk.Status, error) {
	first := a.chain()[0]
	named := func(name string) link {
		return link{host, placeholder.ReplaceAllStringFunc(name, func(found string) string { return values(node)[found] })}
	}
	switch kind := first.String("type"); kind {
	case "macvlan", "ipvlan", "vlan":
		if first.String("master") == "" || first.Get("linkInContainer") == true {
			break
		}
		if err := host.Watch.Network(ctx); err != nil {
			return sdk.Status{}, err
		}
		return a.checkMaster(kind, named(first.String("master"))), nil
	case "bridge":
		if err := host.Watch.Network(ctx); err != nil {
			return sdk.Status{}, err
		}
		return a.checkBridge(named(cmp.Or(first.String("bridge"), defaultBridge)))
	}
	return sdk.Ready(), nil
}

func (a attachment) checkMaster(kind string, master link) sdk.Status {
	switch {
	case master.name == "lo": // as {interface} is while the node runs on its fallback address
		return sdk.Waiting("a network card with an address, to be the master of attachment %s in place of lo", a.Name)
	case !master.has("."):
		return sdk.Waiting("interface %s, the master of attachment %s: plug it in, or correct the name", master.name, a.Name)
	case kind != "vlan" && master.has("brport"):
		return sdk.Waiting("attachment %s to name another master: %s is a port of a bridge, so name that bridge",
			a.Name, master.name)
	}
	return sdk.Ready()
}

// checkBridge allows for a bridge that only joins pods, which the plugin makes at its first use.
func (a attachment) checkBridge(bridge link) (sdk.Status, error) {
	if bridge.has(".") && !bridge.has("bridge") {
		return sdk.Waiting("attachment %s to name a bridge: %s is not one, so add it to a bridge and name that instead",
			a.Name, bridge.name), nil
	}
	if !a.Uplink {
		return sdk.Ready(), nil
	}
	if !bridge.has(".") {
		return sdk.Waiting("bridge %s of attachment %s: make it in [plugins.network], with a card as a port",
			bridge.name, a.Name), nil
	}
	ports, err := os.ReadDir(bridge.path("brif"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sdk.Status{}, err
	}
	if !slices.ContainsFunc(ports, leadsOut) {
		return sdk.Waiting("bridge %s of attachment %s to get a port to the LAN: add a network card to it",
			bridge.name, a.Name), nil
	}
	return sdk.Ready(), nil
}

// leadsOut skips the ports that the bridge plugin makes for pods.
func leadsOut(port fs.DirEntry) bool { return !strings.HasPrefix(port.Name(), "veth") }

// link is a network interface as sysfs shows it.
type link struct {
	host *sdk.Host
	name string
}

func (l link) path(entry string) string { return l.host.Path(path.Join(linkDir, l.name, entry)) }

func (l link) has(entry string) bool {
	_, err := os.Stat(l.path(entry))
	return err == nil
}
