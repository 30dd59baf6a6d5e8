package wire

import (
	"context"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

type remoteRuntime struct{ host pb.HostServiceClient }

func (c remoteRuntime) Version(ctx context.Context) (string, error) {
	r, err := c.host.RuntimeVersion(ctx, &pb.RuntimeVersionRequest{})
	return r.GetVersion(), err
}

func (c remoteRuntime) Running(ctx context.Context, namespace string) ([]sdk.Container, error) {
	r, err := c.host.RuntimeRunning(ctx, &pb.RuntimeRunningRequest{Namespace: namespace})
	return each(r.GetContainers(), func(c *pb.Container) sdk.Container {
		return sdk.Container{
			ID: c.GetId(), Name: c.GetName(), Pod: c.GetPod(), Namespace: c.GetNamespace(), Image: c.GetImage(),
		}
	}), err
}

type remoteServices struct{ host pb.HostServiceClient }

func (s remoteServices) System(ctx context.Context) (string, error) {
	r, err := s.host.ServiceSystem(ctx, &pb.ServiceSystemRequest{})
	return r.GetSystem(), err
}

func (s remoteServices) Status(ctx context.Context, name string) (sdk.ServiceStatus, error) {
	r, err := s.host.ServiceStatus(ctx, &pb.ServiceStatusRequest{Name: name})
	return sdk.ServiceStatus{Running: r.GetRunning(), State: r.GetState()}, err
}

func (s remoteServices) Ensure(ctx context.Context, name, fingerprint string) error {
	return errorOf(s.host.ServiceEnsure(ctx, &pb.ServiceEnsureRequest{Name: name, Fingerprint: fingerprint}))
}

func (s remoteServices) Restart(ctx context.Context, name string) error {
	return errorOf(s.host.ServiceRestart(ctx, &pb.ServiceRestartRequest{Name: name}))
}

func (s remoteServices) Stop(ctx context.Context, name string) error {
	return errorOf(s.host.ServiceStop(ctx, &pb.ServiceStopRequest{Name: name}))
}

type remoteState struct{ host pb.HostServiceClient }

func (s remoteState) Get(ctx context.Context, key string) ([]byte, error) {
	r, err := s.host.StateGet(ctx, &pb.StateGetRequest{Key: key})
	return r.GetValue(), err
}

func (s remoteState) Put(ctx context.Context, key string, value []byte) error {
	return errorOf(s.host.StatePut(ctx, &pb.StatePutRequest{Key: key, Value: value}))
}

func (s remoteState) Delete(ctx context.Context, key string) error {
	return errorOf(s.host.StateDelete(ctx, &pb.StateDeleteRequest{Key: key}))
}

type remoteWatcher struct{ host pb.HostServiceClient }

func (w remoteWatcher) Paths(ctx context.Context, paths ...string) error {
	return errorOf(w.host.WatchPaths(ctx, &pb.WatchPathsRequest{Paths: paths}))
}

func (w remoteWatcher) Network(ctx context.Context) error {
	return errorOf(w.host.WatchNetwork(ctx, &pb.WatchNetworkRequest{}))
}

func (w remoteWatcher) Mounts(ctx context.Context) error {
	return errorOf(w.host.WatchMounts(ctx, &pb.WatchMountsRequest{}))
}

func (w remoteWatcher) Devices(ctx context.Context, subsystem string) error {
	return errorOf(w.host.WatchDevices(ctx, &pb.WatchDevicesRequest{Subsystem: subsystem}))
}

type remotePower struct{ host pb.HostServiceClient }

func (p remotePower) Reboot(ctx context.Context, reason string) error {
	return errorOf(p.host.Reboot(ctx, &pb.RebootRequest{Reason: text(reason)}))
}
