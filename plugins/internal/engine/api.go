package engine

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"keelson.dev/keelson/sdk"
)

// How soon to look again at what the host cannot watch. The short period is on
// the boot's critical path several times over.
const (
	WhileWaiting = 50 * time.Millisecond
	WhileReady   = 30 * time.Second
)

// answerWithin is ample for a program on this site, however busy the board is.
const answerWithin = 10 * time.Second

const systemNamespace = "kube-system"

// RevisionAnnotation restarts a pod when what it reads only once has changed.
const RevisionAnnotation = "keelson.dev/revision"

// AskAPI says why the API server does not answer for a path, such as "/readyz".
func AskAPI(ctx context.Context, host *sdk.Host, path string) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	_, err := host.Kube.Do(ctx, sdk.Request{Path: path})
	return err
}

// API is how the cluster's own add-ons reach the API without its Service.
type API struct {
	Cluster sdk.ClusterConfig
	// Port is this node's API server's, for a board that sets no endpoint.
	Port uint16
	// Name, if set, is what its certificate says in place of the node's address.
	Name string
}

// Endpoint returns the board's endpoint, or else that of the node at this address.
func (a API) Endpoint(node netip.Addr) string {
	return cmp.Or(a.Cluster.Endpoint, netip.AddrPortFrom(node, a.Port).String())
}
