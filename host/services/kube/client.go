// Package kube is the host's Kubernetes client. It serves [sdk.Kube] to
// plugins and keeps components' sets of objects applied; docs/objects.md has
// the rules. Every read subscribes the context's [reads.Set].
package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/kubeconfig"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/sets"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Options are what the client needs from the rest of the host.
type Options struct {
	Log hclog.Logger
	// Node and Containers are asked when a pod or a Node is checked.
	Node       func(ctx context.Context) (sdk.NodeFacts, error)
	Containers ready.Containers
}

// Client follows one kubeconfig, and reconnects when that changes. It is safe
// for concurrent use.
type Client struct {
	log      hclog.Logger
	local    ready.Local
	sets     *sets.Reconciler
	replaced reads.Topics[struct{}]

	// following guards the fields below it, and is taken before mu.
	following sync.Mutex
	path      string
	unfollow  func()
	closed    bool

	mu          sync.Mutex
	hub         *watch.Hub
	fingerprint string
	unusable    error
}

// New returns a client whose calls fail until [Client.Use].
func New(options Options) *Client {
	options.Log = cmp.Or(options.Log, hclog.NewNullLogger())
	local := ready.Local{Node: options.Node, Containers: options.Containers}
	return &Client{
		log: options.Log, local: local, sets: sets.NewReconciler(options.Log, local),
		unfollow: func() {}, unusable: errors.New("there is no kubeconfig for the Kubernetes API yet"),
	}
}

// Use has the client follow a kubeconfig, which need not exist yet. While the
// file is missing or damaged, the last good content stays in use.
func (c *Client) Use(kubeconfigPath string) {
	c.following.Lock()
	defer c.following.Unlock()
	if c.closed || kubeconfigPath == c.path {
		return
	}
	c.unfollow()
	c.path, c.unfollow = kubeconfigPath, kubeconfig.Follow(kubeconfigPath, c.adopt)
}

// Close ends all watches and fails all calls.
func (c *Client) Close() {
	c.following.Lock()
	defer c.following.Unlock()
	c.unfollow()
	c.closed = true
	c.replace(nil, "", errors.New("the Kubernetes client is closed"))
}

func (c *Client) adopt(content kubeconfig.Content) {
	c.mu.Lock()
	connected, fingerprint := c.hub != nil, c.fingerprint
	c.mu.Unlock()
	var conn *api.Conn
	err := content.Err
	if err == nil {
		if content.Fingerprint == fingerprint {
			return
		}
		conn, err = api.Connect(content.Config)
	}
	switch {
	case err == nil:
		c.log.Info("using the Kubernetes API", "server", content.Config.Host)
		c.replace(watch.NewHub(conn), content.Fingerprint, nil)
	case connected:
		c.log.Warn("keeping the last good kubeconfig", "error", err)
	default:
		c.replace(nil, "", err)
	}
}

func (c *Client) replace(hub *watch.Hub, fingerprint string, unusable error) {
	c.mu.Lock()
	old := c.hub
	c.hub, c.fingerprint, c.unusable = hub, fingerprint, unusable
	c.mu.Unlock()
	if old != nil {
		old.Conn().Close()
	}
	c.replaced.Changed(struct{}{})
}

// connected calls use with the current connection, and wakes the caller when
// that is replaced.
func connected[T any](ctx context.Context, c *Client, use func(*watch.Hub) (T, error)) (T, error) {
	c.replaced.Note(ctx, struct{}{})
	c.mu.Lock()
	hub, err := c.hub, c.unusable
	c.mu.Unlock()
	if err != nil {
		var none T
		return none, err
	}
	return use(hub)
}

// write is like connected, for a call that returns nothing.
func (c *Client) write(ctx context.Context, use func(*watch.Hub) error) error {
	_, err := connected(ctx, c, func(hub *watch.Hub) (struct{}, error) { return struct{}{}, use(hub) })
	return err
}
