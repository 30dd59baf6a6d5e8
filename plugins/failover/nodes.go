package failover

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

const (
	// annotation has a node's entry. No other worker can write it.
	annotation = "keelson.dev/failover"

	// etcdLabel is the only one that a witness has under k3s.
	etcdLabel = "node-role.kubernetes.io/etcd"

	markTaint         = nodetaint.Fenced
	outOfServiceTaint = "node.kubernetes.io/out-of-service"
	// taintPrefix and a boot ID make the value of either taint. One with another value is an operator's.
	taintPrefix = "keelson-"
)

// entry is what a node publishes.
type entry struct {
	Key     protocol.Key      `json:"key"`
	Address netip.AddrPort    `json:"address"`
	Promise *protocol.Promise `json:"promise,omitempty"`
}

// node is a Node, as this plugin reads it.
type node struct {
	sdk.Object
	protocol.Record
	name    string
	address netip.AddrPort
}

func listNodes(ctx context.Context, host *sdk.Host) (nodes []node, _ error) {
	objects, err := host.Kube.List(ctx, addonkit.Nodes())
	for _, object := range objects {
		nodes = append(nodes, readNode(object))
	}
	return nodes, err
}

func readNode(object sdk.Object) node {
	n := node{Object: object, name: object.Ref().Name}
	n.Boot = object.String("status", "nodeInfo", "bootID")
	var published entry
	err := json.Unmarshal([]byte(n.published()), &published)
	if err == nil && strings.HasPrefix(string(published.Key), n.name+"/") {
		n.Key, n.address, n.Promise = published.Key, published.Address, published.Promise
	}
	for _, taint := range object.Objects("spec", "taints") {
		if stage := stageOf(taint); stage > n.Stage {
			n.Stage, n.StageBoot = stage, strings.TrimPrefix(taint.String("value"), taintPrefix)
		}
	}
	return n
}

func stageOf(taint sdk.Object) protocol.Stage {
	switch key, ours := taint.String("key"), strings.HasPrefix(taint.String("value"), taintPrefix); {
	case ours && key == markTaint:
		return protocol.Marked
	case ours && key == outOfServiceTaint:
		return protocol.OutOfService
	}
	return protocol.InService
}

func (n node) published() string { return n.String("metadata", "annotations", annotation) }

// votes goes by labels that a worker cannot give itself.
func (n node) votes() bool {
	labels := n.Object.Object("metadata", "labels")
	return labels[controlplane.NodeLabel] != nil || labels[etcdLabel] != nil
}

func (n node) ready() bool { return n.Condition("Ready").String("status") == "True" }

func (n node) isWitness() bool {
	return n.String("metadata", "labels", sdk.RoleLabel) == string(sdk.Witness)
}

func (n node) hasTaint(key string) bool {
	return slices.ContainsFunc(n.Objects("spec", "taints"), func(t sdk.Object) bool { return t.String("key") == key })
}
