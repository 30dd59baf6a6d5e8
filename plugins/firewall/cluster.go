package firewall

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	clusterName = "firewall-cluster"

	// Each output is JSON. outputNodes is absent while the Nodes cannot be listed, and outputServers then stands in.
	outputNodes     = "nodes"
	outputServers   = "api-servers"
	outputWorkloads = "workloads"

	// accessPeriod is how often a worker tries to list the Nodes until a control plane lets it.
	accessPeriod = 10 * time.Second
)

// nodes are the site's other nodes.
type nodes struct {
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	PodRanges []netip.Prefix `json:"podRanges,omitempty"`
}

// checkCluster publishes what the rules take from the API. When that fails, the host keeps the last outputs.
func checkCluster(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	workloads, err := workloadOpenings(ctx, host, self.Name)
	if err != nil {
		return sdk.Status{}, err
	}
	status := withJSON(sdk.Ready(), outputWorkloads, workloads)
	others, listErr := listNodes(ctx, host, self.Name)
	if listErr == nil {
		return withJSON(status, outputNodes, others), nil
	}
	servers, err := apiServers(ctx, host)
	if err != nil {
		return sdk.Status{}, errors.Join(listErr, err)
	}
	return withJSON(status, outputServers, servers).WithRecheck(accessPeriod).WithWarning(
		"the firewall admits only the API servers and the nodes that it knew, until it may list the Nodes: %v", listErr), nil
}

func withJSON[T any](status sdk.Status, output string, value T) sdk.Status {
	text, _ := json.Marshal(value) // it has only text and numbers
	return status.WithOutput(output, string(text))
}

// readOutput leaves into as it is while there is no such output.
func readOutput[T any](ctx context.Context, host *sdk.Host, output string, into *T) error {
	text, err := host.Facts.Output(ctx, clusterName, output)
	if err != nil {
		return sdk.IgnoreNotFound(err)
	}
	var value T
	err = json.Unmarshal([]byte(text), &value)
	*into = value
	return err
}

func listNodes(ctx context.Context, host *sdk.Host, self string) (others nodes, err error) {
	// Unlike a list, this does not wake a lone node for each change of its own Node.
	members, err := host.Facts.Cluster(ctx)
	if err != nil || len(members) == 1 && members[0].Name == self {
		return others, err
	}
	all, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	for _, node := range all {
		if node.Ref().Name == self {
			continue
		}
		for _, entry := range node.Objects("status", "addresses") {
			if entry.String("type") == "InternalIP" {
				others.Addresses = append(others.Addresses, parseAddresses(entry.String("address"))...)
			}
		}
		for _, text := range node.Strings("spec", "podCIDRs") {
			if pods, err := netip.ParsePrefix(text); err == nil {
				others.PodRanges = append(others.PodRanges, pods.Masked())
			}
		}
	}
	return others, err
}

// apiServers reads the one list of them that a kubelet's own rights cover. Those do not include a watch.
func apiServers(ctx context.Context, host *sdk.Host) (servers []netip.Prefix, err error) {
	body, err := host.Kube.Do(ctx, sdk.Request{Path: "/api/v1/namespaces/default/endpoints/kubernetes"})
	var endpoints sdk.Object
	if err == nil {
		err = json.Unmarshal(body, &endpoints)
	}
	for _, subset := range endpoints.Objects("subsets") {
		for _, entry := range subset.Objects("addresses") {
			servers = append(servers, parseAddresses(entry.String("ip"))...)
		}
	}
	return servers, err
}

// parseAddresses skips what is none, such as a load balancer's host name.
func parseAddresses(texts ...string) (addresses []netip.Prefix) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, single(address))
		}
	}
	return addresses
}
