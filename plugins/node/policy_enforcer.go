package node

import (
	"context"
	_ "embed"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
)

//go:embed policy_objects.yaml
var policyYAML []byte

const (
	enforcerName      = "network-policy"
	enforcerDaemonSet = "keelson-network-policy"
)

func enforcerRuns() sdk.Condition { return sdk.DaemonSetReady("kube-system", enforcerDaemonSet) }

// enforcerComponent installs kube-network-policies, and refuses new policies while a node cannot
// enforce them. Both go by the label that each node gives itself.
func (p *policies) enforcerComponent() sdk.Component {
	return sdk.Component{
		Name:    enforcerName,
		Scope:   sdk.ClusterScope,
		Roles:   addon.WorkloadRoles(),
		Images:  []string{cni.PolicyImage},
		Objects: enforcerObjects(addon.DirectAPI{}),
		Requires: sdk.Requirements{
			Programs: []string{"nft"},
			KernelOptions: []string{
				"CONFIG_NF_TABLES_INET", "CONFIG_NFT_CT", "CONFIG_NFT_QUEUE", "CONFIG_NETFILTER_NETLINK_QUEUE",
			},
		},
		Render: func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
			// It has to reach the API before any pod gets traffic, so it cannot wait for kube-proxy.
			api, err := addon.FindDirectAPI(ctx, host, p.cluster, "127.0.0.1")
			return enforcerObjects(api), err
		},
	}
}

func enforcerObjects(api addon.DirectAPI) []sdk.Object {
	objects := manifest.MustParse("policy_objects.yaml", policyYAML)
	daemonSet := addon.Find(objects, "DaemonSet", enforcerDaemonSet)
	manifest.Containers(daemonSet)[0].Merge(sdk.Object{
		"image":   cni.PolicyImage,
		"command": []string{cni.PolicyProgram, fmt.Sprint("--nfqueue-id=", policyQueue)},
	})
	api.Point(daemonSet)
	return objects
}
