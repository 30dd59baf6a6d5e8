package wire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// cancelRetry is the pause before Cancel is sent again, if it arrived before its call.
const cancelRetry = 20 * time.Millisecond

// Client calls one running plugin. A cancelled call returns only when the
// plugin's function has, or with [ErrStuck] once the grace period is over.
type Client struct {
	plugin pb.PluginServiceClient
	host   *HostServer
	grace  time.Duration
}

// NewClient returns a client for a plugin that has been given host's socket.
func NewClient(conn grpc.ClientConnInterface, host *HostServer, grace time.Duration) *Client {
	return &Client{plugin: pb.NewPluginServiceClient(conn), host: host, grace: grace}
}

// Route makes a call with the client of the plugin's current process, so that a
// component outlives the process that described it.
type Route func(ctx context.Context, call func(*Client) error) error

// Info asks the plugin to introduce itself.
func (c *Client) Info(ctx context.Context) (sdk.Info, error) {
	var response *pb.InfoResponse
	err := c.call(ctx, permit{call: "Info"}, func(ctx context.Context) (err error) {
		response, err = c.plugin.Info(ctx, &pb.InfoRequest{})
		return err
	})
	return sdk.Info{
		Name: response.GetName(), Version: response.GetVersion(),
		Summary: response.GetSummary(), Schema: response.GetSchema(), Stateless: response.GetStateless(),
	}, err
}

// Describe returns components whose functions call the plugin by way of route.
// It gives the watched paths to setup even if the plugin refuses the config.
func (c *Client) Describe(ctx context.Context, setup *sdk.Setup, route Route) ([]sdk.Component, error) {
	var response *pb.DescribeResponse
	err := c.call(ctx, permit{call: "Describe"}, func(ctx context.Context) (err error) {
		response, err = c.plugin.Describe(ctx, encodeSetup(setup))
		if refusal := response.GetRefusal(); refusal != nil {
			return decodeFailure(refusal.GetMessage(), refusal.GetFailure())
		}
		return err
	})
	for _, path := range response.GetWatched() {
		setup.Watch(path)
	}
	if err != nil {
		return nil, err
	}
	return tryEach(response.GetComponents(), func(described *pb.Component) (sdk.Component, error) {
		component, err := decodeComponent(described)
		stub{route: route, component: component.Name}.attach(&component, described)
		return component, err
	})
}

// call runs one request under a new token. The request does not end with ctx,
// as gRPC would have it, because then nothing would say when the work ends.
func (c *Client) call(ctx context.Context, allowed permit, request func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	token, end := c.host.begin(ctx, allowed)
	defer end()
	pending, abandon := context.WithCancelCause(context.Background())
	defer abandon(nil)
	defer context.AfterFunc(ctx, func() { c.cancel(pending, abandon, token) })()

	err := decodeError(request(withToken(pending, token)))
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(pending), ErrStuck):
		stuck := fmt.Errorf("%s did not return within %s of being cancelled", allowed.call, c.grace)
		return errkind.Mark(errkind.Mark(stuck, ErrStuck), ctx.Err())
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		return errkind.Mark(err, ctx.Err()) // the plugin cannot tell a deadline from a cancellation
	}
	return err
}

func (c *Client) cancel(pending context.Context, abandon context.CancelCauseFunc, token string) {
	defer time.AfterFunc(c.grace, func() { abandon(ErrStuck) }).Stop()
	for pending.Err() == nil {
		var again <-chan time.Time
		if response, err := c.plugin.Cancel(pending, &pb.CancelRequest{Token: token}); err == nil && !response.GetFound() {
			again = time.After(cancelRetry)
		}
		select {
		case <-again:
		case <-pending.Done():
		}
	}
}
