package wire

import (
	"context"

	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// stub stands in for the functions of one of a plugin's components.
type stub struct {
	route     Route
	component string
}

func (s stub) attach(c *sdk.Component, described *pb.Component) {
	calls := described.GetCalls()
	if calls.GetApply() {
		c.Apply = s.apply
	}
	if calls.GetRender() {
		c.Render = s.render
	}
	if calls.GetCheck() {
		c.Check = s.check
	}
	if calls.GetStop() {
		c.Stop = s.stop
	}
	if calls.GetRemove() {
		c.Remove = s.remove
	}
	if calls.GetGuard() {
		c.Guard = s.guard
	}
	c.Commands = each(described.GetCommands(), s.command)
}

func (s stub) target(host *sdk.Host) *pb.Target {
	return &pb.Target{Component: s.component, Root: host.Root}
}

func (s stub) writing(call string, host *sdk.Host) permit {
	return permit{call: call + " of " + s.component, host: host, writes: true}
}

func (s stub) reading(call string, host *sdk.Host) permit {
	return permit{call: call + " of " + s.component, host: host}
}

type method[Q, R any] func(pb.PluginServiceClient, context.Context, Q, ...grpc.CallOption) (R, error)

func invoke[Q, R any](ctx context.Context, route Route, allowed permit, send method[Q, R], request Q) (R, error) {
	var response R
	err := route(ctx, func(client *Client) error {
		return client.call(ctx, allowed, func(ctx context.Context) (err error) {
			response, err = send(client.plugin, ctx, request)
			return err
		})
	})
	return response, err
}

func (s stub) apply(ctx context.Context, host *sdk.Host) error {
	request := &pb.ApplyRequest{Target: s.target(host)}
	_, err := invoke(ctx, s.route, s.writing("Apply", host), pb.PluginServiceClient.Apply, request)
	return err
}

func (s stub) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	request := &pb.RenderRequest{Target: s.target(host)}
	response, err := invoke(ctx, s.route, s.reading("Render", host), pb.PluginServiceClient.Render, request)
	if err != nil {
		return nil, err
	}
	return tryEach(response.GetObjects(), DecodeObject)
}

func (s stub) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	request := &pb.CheckRequest{Target: s.target(host)}
	response, err := invoke(ctx, s.route, s.reading("Check", host), pb.PluginServiceClient.Check, request)
	return decodeStatus(response.GetStatus()), err
}

func (s stub) stop(ctx context.Context, host *sdk.Host) error {
	request := &pb.StopRequest{Target: s.target(host)}
	_, err := invoke(ctx, s.route, s.writing("Stop", host), pb.PluginServiceClient.Stop, request)
	return err
}

func (s stub) remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	request := &pb.RemoveRequest{Target: s.target(host), DeleteData: removal.DeleteData, DryRun: removal.DryRun}
	response, err := invoke(ctx, s.route, s.writing("Remove", host), pb.PluginServiceClient.Remove, request)
	return decodeStatus(response.GetStatus()), err
}

func (s stub) guard(ctx context.Context, host *sdk.Host, disruption sdk.Disruption) error {
	_, err := invoke(ctx, s.route, s.writing("Guard", host), pb.PluginServiceClient.Guard, &pb.GuardRequest{
		Target: s.target(host), Action: string(disruption.Action),
		ClusterSize: int32(disruption.ClusterSize), AllowStop: disruption.AllowStop,
	})
	return err
}
