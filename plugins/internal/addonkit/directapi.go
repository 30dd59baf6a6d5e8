package addonkit

import (
	"context"
	"net"
	"strconv"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// DirectAPI is how a pod on the node's own network reaches the API before kube-proxy has its rules.
// It is zero if only the API's Service will do for every node.
type DirectAPI struct {
	// Host is a name or an address, or a reference to a variable that the kubelet expands.
	Host string
	// Port is in decimal.
	Port string
}

// FindDirectAPI returns the cluster's endpoint or, on a single node, the API server at the address own.
func FindDirectAPI(ctx context.Context, host *sdk.Host, cluster sdk.ClusterConfig, own string) (DirectAPI, error) {
	if cluster.Endpoint != "" {
		name, port, err := net.SplitHostPort(cluster.Endpoint)
		return DirectAPI{name, port}, err
	}
	members, err := host.Facts.Cluster(ctx)
	if err != nil || len(members) > 1 {
		return DirectAPI{}, err
	}
	service, err := host.Kube.Get(ctx, sdk.Ref{
		APIVersion: "v1", Kind: "Service", Namespace: "default", Name: "kubernetes",
	})
	if ports := service.Objects("spec", "ports"); len(ports) > 0 {
		return DirectAPI{own, strconv.FormatInt(ports[0].Int("targetPort"), 10)}, nil
	}
	return DirectAPI{}, sdk.IgnoreNotFound(err)
}

// Point has a workload's first container use it in place of the API's Service.
func (a DirectAPI) Point(workload sdk.Object) {
	if a.Host != "" {
		addon.SetEnv(workload, "KUBERNETES_SERVICE_HOST", a.Host)
		addon.SetEnv(workload, "KUBERNETES_SERVICE_PORT", a.Port)
	}
}
