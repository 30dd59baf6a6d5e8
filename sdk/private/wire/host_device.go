package wire

import (
	"context"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func (hostService) Node(ctx context.Context, _ *pb.NodeRequest) (*pb.NodeResponse, error) {
	node, err := hostOf(ctx).Facts.Node(ctx)
	response := &pb.NodeResponse{Name: node.Name, Interface: node.Interface, Role: string(node.Role), BootId: node.BootID}
	if node.Address.IsValid() {
		response.Address = node.Address.String()
	}
	return response, err
}

func (hostService) Cluster(ctx context.Context, _ *pb.ClusterRequest) (*pb.ClusterResponse, error) {
	members, err := hostOf(ctx).Facts.Cluster(ctx)
	return &pb.ClusterResponse{Members: each(members, func(m sdk.Member) *pb.Member {
		return &pb.Member{Name: m.Name, Role: string(m.Role), Ready: m.Ready}
	})}, err
}

func (hostService) Output(ctx context.Context, r *pb.OutputRequest) (*pb.OutputResponse, error) {
	value, err := hostOf(ctx).Facts.Output(ctx, r.GetFrom(), r.GetKey())
	return &pb.OutputResponse{Value: value}, err
}

func (hostService) Contributions(ctx context.Context, r *pb.ContributionsRequest) (*pb.ContributionsResponse, error) {
	settings, err := hostOf(ctx).Facts.Contributions(ctx, r.GetCapability())
	return &pb.ContributionsResponse{Settings: settings}, err
}

func (hostService) Readiness(ctx context.Context, _ *pb.ReadinessRequest) (*pb.ReadinessResponse, error) {
	readiness, err := hostOf(ctx).Facts.Readiness(ctx)
	return &pb.ReadinessResponse{Ready: readiness.Ready, Reason: text(readiness.Reason), Failed: readiness.Failed}, err
}

func (hostService) ReportProgress(
	ctx context.Context, r *pb.ReportProgressRequest,
) (*pb.ReportProgressResponse, error) {
	return &pb.ReportProgressResponse{}, hostOf(ctx).Progress.Report(ctx, r.GetWaitingFor(), r.GetToken())
}

func (hostService) RuntimeVersion(
	ctx context.Context, _ *pb.RuntimeVersionRequest,
) (*pb.RuntimeVersionResponse, error) {
	version, err := hostOf(ctx).Runtime.Version(ctx)
	return &pb.RuntimeVersionResponse{Version: version}, err
}

func (hostService) RuntimeRunning(
	ctx context.Context, r *pb.RuntimeRunningRequest,
) (*pb.RuntimeRunningResponse, error) {
	containers, err := hostOf(ctx).Runtime.Running(ctx, r.GetNamespace())
	return &pb.RuntimeRunningResponse{Containers: each(containers, func(c sdk.Container) *pb.Container {
		return &pb.Container{Id: c.ID, Name: c.Name, Pod: c.Pod, Namespace: c.Namespace, Image: c.Image}
	})}, err
}

func (hostService) ServiceSystem(ctx context.Context, _ *pb.ServiceSystemRequest) (*pb.ServiceSystemResponse, error) {
	system, err := hostOf(ctx).Services.System(ctx)
	return &pb.ServiceSystemResponse{System: system}, err
}

func (hostService) ServiceStatus(ctx context.Context, r *pb.ServiceStatusRequest) (*pb.ServiceStatusResponse, error) {
	status, err := hostOf(ctx).Services.Status(ctx, r.GetName())
	return &pb.ServiceStatusResponse{Running: status.Running, State: text(status.State)}, err
}

func (hostService) ServiceEnsure(ctx context.Context, r *pb.ServiceEnsureRequest) (*pb.ServiceEnsureResponse, error) {
	return &pb.ServiceEnsureResponse{}, write(ctx, "Services.Ensure", func(host *sdk.Host) error {
		return host.Services.Ensure(ctx, r.GetName(), r.GetFingerprint())
	})
}

func (hostService) ServiceRestart(
	ctx context.Context, r *pb.ServiceRestartRequest,
) (*pb.ServiceRestartResponse, error) {
	return &pb.ServiceRestartResponse{}, write(ctx, "Services.Restart", func(host *sdk.Host) error {
		return host.Services.Restart(ctx, r.GetName())
	})
}

func (hostService) ServiceStop(ctx context.Context, r *pb.ServiceStopRequest) (*pb.ServiceStopResponse, error) {
	return &pb.ServiceStopResponse{}, write(ctx, "Services.Stop", func(host *sdk.Host) error {
		return host.Services.Stop(ctx, r.GetName())
	})
}

func (hostService) StateGet(ctx context.Context, r *pb.StateGetRequest) (*pb.StateGetResponse, error) {
	value, err := hostOf(ctx).State.Get(ctx, r.GetKey())
	return &pb.StateGetResponse{Value: value}, err
}

func (hostService) StatePut(ctx context.Context, r *pb.StatePutRequest) (*pb.StatePutResponse, error) {
	return &pb.StatePutResponse{}, write(ctx, "State.Put", func(host *sdk.Host) error {
		return host.State.Put(ctx, r.GetKey(), r.GetValue())
	})
}

func (hostService) StateDelete(ctx context.Context, r *pb.StateDeleteRequest) (*pb.StateDeleteResponse, error) {
	return &pb.StateDeleteResponse{}, write(ctx, "State.Delete", func(host *sdk.Host) error {
		return host.State.Delete(ctx, r.GetKey())
	})
}

func (hostService) WatchPaths(ctx context.Context, r *pb.WatchPathsRequest) (*pb.WatchPathsResponse, error) {
	return &pb.WatchPathsResponse{}, hostOf(ctx).Watch.Paths(ctx, r.GetPaths()...)
}

func (hostService) WatchNetwork(ctx context.Context, _ *pb.WatchNetworkRequest) (*pb.WatchNetworkResponse, error) {
	return &pb.WatchNetworkResponse{}, hostOf(ctx).Watch.Network(ctx)
}

func (hostService) WatchMounts(ctx context.Context, _ *pb.WatchMountsRequest) (*pb.WatchMountsResponse, error) {
	return &pb.WatchMountsResponse{}, hostOf(ctx).Watch.Mounts(ctx)
}

func (hostService) WatchDevices(ctx context.Context, r *pb.WatchDevicesRequest) (*pb.WatchDevicesResponse, error) {
	return &pb.WatchDevicesResponse{}, hostOf(ctx).Watch.Devices(ctx, r.GetSubsystem())
}

func (hostService) Reboot(ctx context.Context, r *pb.RebootRequest) (*pb.RebootResponse, error) {
	return &pb.RebootResponse{}, write(ctx, "Power.Reboot", func(host *sdk.Host) error {
		return host.Power.Reboot(ctx, r.GetReason())
	})
}
