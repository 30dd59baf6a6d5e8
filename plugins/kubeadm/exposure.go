package kubeadm

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	exposureKey   = "exposure"
	kubeletCAFlag = "kubelet-certificate-authority"
	kubeletCA     = pkiDir + "/ca.crt"
)

// exposure is what the static pods of every version follow, as the site changes.
type exposure struct {
	// Loopback means that no member can join, so etcd need not listen on the LAN.
	Loopback bool `json:"loopback,omitempty"`
	// Unverified means that the API server takes any kubelet's certificate, for a worker that cannot get a signed one.
	Unverified bool `json:"unverified,omitempty"`
}

// planExposure decides before the pods start. Only a running API server can tell more about the workers.
func (d *driver) planExposure(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	_, err := host.State.Get(ctx, exposureKey)
	first := errors.Is(err, sdk.ErrNotFound)
	stored, err := store.LoadState[exposure](ctx, host, exposureKey)
	wanted := exposure{
		Loopback:   d.board.Cluster.Endpoint == "" && !d.config.placesEtcd(),
		Unverified: d.mayExcuseWorkers() && (stored.Unverified || (first && hasEtcdData(host))),
	}
	if err != nil || (!first && stored == wanted) {
		return plan.Done(), err
	}
	return plan.Fix(func() error { return store.SaveState(ctx, host, exposureKey, wanted) }, "the site has changed"), nil
}

// mayExcuseWorkers is false where there can be none, or the board has decided.
func (d *driver) mayExcuseWorkers() bool {
	_, decided := d.config.ExtraArgs.APIServer[kubeletCAFlag]
	return d.board.Cluster.Endpoint != "" && !decided
}

// placesEtcd says whether the board decides where etcd listens.
func (c config) placesEtcd() bool {
	return slices.ContainsFunc([]string{"listen-client-urls", "listen-peer-urls"}, func(flag string) bool {
		return c.ExtraArgs.Etcd[flag] != "" || slices.ContainsFunc(c.Patches, func(p patch) bool {
			return p.Target == etcdPod && strings.Contains(p.Patch, flag)
		})
	})
}

// limitExposure changes the container of a static pod.
func limitExposure(ctx context.Context, host *sdk.Host, container sdk.Object) error {
	x, exposureErr := store.LoadState[exposure](ctx, host, exposureKey)
	node, err := host.Facts.Node(ctx)
	if err := errors.Join(exposureErr, err); err != nil {
		return err
	}
	switch name := container.String("name"); {
	case name == apiServer && x.Unverified:
		container["command"] = slices.DeleteFunc(container.Strings("command"), func(arg string) bool {
			return arg == "--"+kubeletCAFlag+"="+kubeletCA
		})
	case name == etcdPod && x.Loopback:
		r, err := readJoinState(ctx, host)
		if err != nil || len(r.Peers) > 0 {
			return err
		}
		// It stays on its own list at the node's address, so that growing takes only a restart.
		local := loopbackFor(node.Address)
		setFlags(container, map[string]string{
			"listen-client-urls": "https://" + netip.AddrPortFrom(local, etcd.ClientPort).String(),
			"listen-peer-urls":   etcd.PeerURL(local),
		})
	}
	return nil
}

// loopbackFor returns the address at which kubeadm has the API server reach etcd.
func loopbackFor(node netip.Addr) netip.Addr {
	switch {
	case node.IsLoopback():
		return node
	case node.Is6():
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// awaitListener is ready once etcd listens where its pod says. The pod before it answers until it has ended.
func awaitListener(ctx context.Context, host *sdk.Host, node netip.Addr) plan.Step {
	pod, _ := host.ReadFile(ctx, staticPodDir+"/etcd.yaml") // api-pods reports it
	for _, address := range []netip.Addr{node, loopbackFor(node)} {
		if strings.Contains(string(pod), "--listen-peer-urls="+etcd.PeerURL(address)) && !etcd.Listening(ctx, address) {
			return plan.Await("etcd to listen at %s", address)
		}
	}
	return plan.Done()
}
