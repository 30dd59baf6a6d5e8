package wire

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func encodeOutage(o sdk.Outage) *pb.Outage {
	return &pb.Outage{
		Action: string(o.Action), Reason: text(o.Reason), AllowStop: o.AllowStop,
		Force: o.Force, Timeout: durationpb.New(o.Timeout),
	}
}

func decodeOutage(o *pb.Outage) sdk.Outage {
	return sdk.Outage{
		Action: sdk.Action(o.GetAction()), Reason: o.GetReason(), AllowStop: o.GetAllowStop(),
		Force: o.GetForce(), Timeout: o.GetTimeout().AsDuration(),
	}
}

func (hostService) DowntimeAsk(ctx context.Context, r *pb.DowntimeAskRequest) (*pb.DowntimeAskResponse, error) {
	return &pb.DowntimeAskResponse{}, hostOf(ctx).Downtime.Ask(ctx, decodeOutage(r.GetOutage()))
}

func (hostService) DowntimeDrain(ctx context.Context, r *pb.DowntimeDrainRequest) (*pb.DowntimeDrainResponse, error) {
	return &pb.DowntimeDrainResponse{}, write(ctx, "Downtime.Drain", func(host *sdk.Host) error {
		return host.Downtime.Drain(ctx, decodeOutage(r.GetOutage()))
	})
}

func (hostService) DowntimeUncordon(
	ctx context.Context, _ *pb.DowntimeUncordonRequest,
) (*pb.DowntimeUncordonResponse, error) {
	return &pb.DowntimeUncordonResponse{}, write(ctx, "Downtime.Uncordon", func(host *sdk.Host) error {
		return host.Downtime.Uncordon(ctx)
	})
}

func (hostService) DowntimeReboot(
	ctx context.Context, r *pb.DowntimeRebootRequest,
) (*pb.DowntimeRebootResponse, error) {
	return &pb.DowntimeRebootResponse{}, write(ctx, "Downtime.Reboot", func(host *sdk.Host) error {
		return host.Downtime.Reboot(ctx, decodeOutage(r.GetOutage()))
	})
}

func (hostService) DowntimeAbandon(
	ctx context.Context, _ *pb.DowntimeAbandonRequest,
) (*pb.DowntimeAbandonResponse, error) {
	return &pb.DowntimeAbandonResponse{}, write(ctx, "Downtime.Abandon", func(host *sdk.Host) error {
		return host.Downtime.Abandon(ctx)
	})
}

type remoteDowntime struct{ host pb.HostServiceClient }

func (d remoteDowntime) Ask(ctx context.Context, outage sdk.Outage) error {
	return errorOf(d.host.DowntimeAsk(ctx, &pb.DowntimeAskRequest{Outage: encodeOutage(outage)}))
}

func (d remoteDowntime) Drain(ctx context.Context, outage sdk.Outage) error {
	return errorOf(d.host.DowntimeDrain(ctx, &pb.DowntimeDrainRequest{Outage: encodeOutage(outage)}))
}

func (d remoteDowntime) Uncordon(ctx context.Context) error {
	return errorOf(d.host.DowntimeUncordon(ctx, &pb.DowntimeUncordonRequest{}))
}

func (d remoteDowntime) Reboot(ctx context.Context, outage sdk.Outage) error {
	return errorOf(d.host.DowntimeReboot(ctx, &pb.DowntimeRebootRequest{Outage: encodeOutage(outage)}))
}

func (d remoteDowntime) Abandon(ctx context.Context) error {
	return errorOf(d.host.DowntimeAbandon(ctx, &pb.DowntimeAbandonRequest{}))
}
