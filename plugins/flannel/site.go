package flannel

import (
	"context"
	"errors"
	"net"
	"strconv"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
)

// nodeAddress is expanded by the kubelet.
const nodeAddress = "$(NODE_ADDRESS)"

// site is what flannel's objects take from the running device.
type site struct {
	folders cni.Folders
	// apiHost is empty if only the API's Service will do for every node.
	apiHost, apiPort string
}

func apiService() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Service", Namespace: "default", Name: "kubernetes"}
}

func (n network) observe(ctx context.Context, host *sdk.Host) (at site, err error) {
	if at.folders, err = cni.EngineFolders(ctx, host); err != nil {
		return at, err
	}
	if n.cluster.Endpoint != "" {
		at.apiHost, at.apiPort, err = net.SplitHostPort(n.cluster.Endpoint)
		return at, err
	}
	members, err := host.Facts.Cluster(ctx)
	if err != nil || len(members) > 1 {
		return at, err
	}
	service, err := host.Kube.Get(ctx, apiService())
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return at, err
	}
	if ports := service.Objects("spec", "ports"); len(ports) > 0 {
		at.apiHost, at.apiPort = nodeAddress, strconv.FormatInt(ports[0].Int("targetPort"), 10)
	}
	return at, nil
}

// pointAtAPI spares each reboot a crash and its back-off: flannel starts beside
// kube-proxy, and exits if the API's Service does not work yet.
func (s site) pointAtAPI(workload sdk.Object) {
	if s.apiHost != "" {
		addon.SetEnv(workload, "KUBERNETES_SERVICE_HOST", s.apiHost)
		addon.SetEnv(workload, "KUBERNETES_SERVICE_PORT", s.apiPort)
	}
}
