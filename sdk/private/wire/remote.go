package wire

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// tokenConn makes requests for one call, and decodes their errors.
type tokenConn struct {
	conn  grpc.ClientConnInterface
	token string
}

func (c tokenConn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return decodeError(c.conn.Invoke(withToken(ctx, c.token), method, request, response, options...))
}

func (c tokenConn) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := c.conn.NewStream(withToken(ctx, c.token), desc, method, options...)
	return stream, decodeError(err)
}

// newRemoteHost returns the host as a plugin sees it.
func newRemoteHost(conn tokenConn) *sdk.Host {
	client := pb.NewHostServiceClient(conn)
	return &sdk.Host{
		Facts: remoteFacts{client}, Kube: remoteKube{client}, Runtime: remoteRuntime{client},
		Services: remoteServices{client}, State: remoteState{client},
		Watch: remoteWatcher{client}, Power: remotePower{client},
		Downtime: remoteDowntime{client}, Progress: remoteProgress{client}, Programs: remotePrograms{client},
	}
}

// errorOf drops a response that has nothing in it.
func errorOf[R any](_ R, err error) error { return err }

type remoteFacts struct{ host pb.HostServiceClient }

func (f remoteFacts) Node(ctx context.Context) (sdk.NodeFacts, error) {
	r, err := f.host.Node(ctx, &pb.NodeRequest{})
	if err != nil {
		return sdk.NodeFacts{}, err
	}
	node := sdk.NodeFacts{
		Name: r.GetName(), Interface: r.GetInterface(), Role: sdk.Role(r.GetRole()), BootID: r.GetBootId(),
	}
	if err := node.Address.UnmarshalText([]byte(r.GetAddress())); err != nil {
		return sdk.NodeFacts{}, fmt.Errorf("read the node's address: %w", err)
	}
	return node, nil
}

func (f remoteFacts) Cluster(ctx context.Context) (sdk.Members, error) {
	r, err := f.host.Cluster(ctx, &pb.ClusterRequest{})
	return each(r.GetMembers(), func(m *pb.Member) sdk.Member {
		return sdk.Member{Name: m.GetName(), Role: sdk.Role(m.GetRole()), Ready: m.GetReady()}
	}), err
}

func (f remoteFacts) Output(ctx context.Context, from, key string) (string, error) {
	r, err := f.host.Output(ctx, &pb.OutputRequest{From: from, Key: key})
	return r.GetValue(), err
}

func (f remoteFacts) Contributions(ctx context.Context, capability string) (json.RawMessage, error) {
	r, err := f.host.Contributions(ctx, &pb.ContributionsRequest{Capability: capability})
	return r.GetSettings(), err
}

func (f remoteFacts) Readiness(ctx context.Context) (sdk.Readiness, error) {
	r, err := f.host.Readiness(ctx, &pb.ReadinessRequest{})
	return sdk.Readiness{Ready: r.GetReady(), Reason: r.GetReason(), Failed: r.GetFailed()}, err
}

type remoteProgress struct{ host pb.HostServiceClient }

func (p remoteProgress) Report(ctx context.Context, waitingFor, token string) error {
	return errorOf(p.host.ReportProgress(ctx, &pb.ReportProgressRequest{WaitingFor: text(waitingFor), Token: text(token)}))
}
