package wire

import (
	"errors"
	"fmt"
	"net/netip"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func encodeSetup(setup *sdk.Setup) *pb.DescribeRequest {
	node, cluster, images := setup.Board.Node, setup.Board.Cluster, setup.Board.Images
	return &pb.DescribeRequest{
		Root: setup.Root, Config: setup.Config, Installed: setup.Installed,
		Board: &pb.Board{
			Node: &pb.NodeConfig{
				Name: node.Name, Role: string(node.Role), Interface: node.Interface,
				Labels: node.Labels, Annotations: node.Annotations,
				Taints: each(node.Taints, func(t sdk.Taint) *pb.Taint {
					return &pb.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
				}),
			},
			Cluster: &pb.ClusterConfig{
				Engine: cluster.Engine, Domain: cluster.Domain, Endpoint: cluster.Endpoint,
				PodSubnet: encodeSubnet(cluster.PodSubnet), ServiceSubnet: encodeSubnet(cluster.ServiceSubnet),
				SecondaryPodSubnet:     encodeSubnet(cluster.SecondaryPodSubnet),
				SecondaryServiceSubnet: encodeSubnet(cluster.SecondaryServiceSubnet),
			},
			Images: &pb.ImagesConfig{Pull: images.Pull, Snapshotter: images.Snapshotter},
		},
	}
}

func encodeSubnet(subnet netip.Prefix) string {
	if !subnet.IsValid() {
		return ""
	}
	return subnet.String()
}

func decodeSetup(request *pb.DescribeRequest) (*sdk.Setup, error) {
	node, images := request.GetBoard().GetNode(), request.GetBoard().GetImages()
	cluster, err := decodeCluster(request.GetBoard().GetCluster())
	if err != nil {
		return nil, err
	}
	return &sdk.Setup{
		Root: request.GetRoot(), Config: request.GetConfig(), Installed: request.GetInstalled(),
		Board: sdk.Board{
			Node: sdk.NodeConfig{
				Name: node.GetName(), Role: sdk.Role(node.GetRole()), Interface: node.GetInterface(),
				Labels: node.GetLabels(), Annotations: node.GetAnnotations(),
				Taints: each(node.GetTaints(), func(t *pb.Taint) sdk.Taint {
					return sdk.Taint{Key: t.GetKey(), Value: t.GetValue(), Effect: t.GetEffect()}
				}),
			},
			Cluster: cluster,
			Images:  sdk.ImagesConfig{Pull: images.GetPull(), Snapshotter: images.GetSnapshotter()},
		},
	}, nil
}

func decodeCluster(c *pb.ClusterConfig) (sdk.ClusterConfig, error) {
	cluster := sdk.ClusterConfig{Engine: c.GetEngine(), Domain: c.GetDomain(), Endpoint: c.GetEndpoint()}
	if err := errors.Join(
		cluster.PodSubnet.UnmarshalText([]byte(c.GetPodSubnet())),
		cluster.ServiceSubnet.UnmarshalText([]byte(c.GetServiceSubnet())),
		cluster.SecondaryPodSubnet.UnmarshalText([]byte(c.GetSecondaryPodSubnet())),
		cluster.SecondaryServiceSubnet.UnmarshalText([]byte(c.GetSecondaryServiceSubnet())),
	); err != nil {
		return cluster, fmt.Errorf("read the cluster's subnets: %w", err)
	}
	return cluster, nil
}
