package kube

import (
	"context"
	"slices"

	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Members lists the registered nodes by name. Its reader is woken when the
// result changes, and not by heartbeats.
func (c *Client) Members(ctx context.Context) (sdk.Members, error) {
	return watch.Distinct(ctx, c.members, slices.Equal)
}

func (c *Client) members(ctx context.Context) (sdk.Members, error) {
	nodes, err := pluginAPI{client: c}.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return nil, err
	}
	var members sdk.Members
	for _, node := range nodes {
		members = append(members, sdk.Member{
			Name:  node.Ref().Name,
			Role:  RoleOf(node),
			Ready: node.Condition("Ready").String("status") == "True",
		})
	}
	return members, nil
}

// RoleOf reads a Node's role. A kubelet may set any label of Keelson's, so only
// the one that it may not set makes a control plane.
func RoleOf(node sdk.Object) sdk.Role {
	switch labels := node.Object("metadata", "labels"); {
	case labels.String(sdk.RoleLabel) == string(sdk.Witness):
		return sdk.Witness
	case labels.Get("node-role.kubernetes.io/control-plane") != nil:
		return sdk.ControlPlane
	}
	return sdk.Worker
}
