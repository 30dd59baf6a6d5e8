package kube

import (
	"context"
	"io"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// For returns the API as one plugin sees it, writing as this field manager.
func (c *Client) For(manager string) sdk.Kube { return pluginAPI{client: c, manager: manager} }

type pluginAPI struct {
	client  *Client
	manager string
}

func (p pluginAPI) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) (sdk.Object, error) { return hub.Get(ctx, ref) })
}

func (p pluginAPI) List(ctx context.Context, query sdk.Query) ([]sdk.Object, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) ([]sdk.Object, error) { return hub.List(ctx, query) })
}

func (p pluginAPI) Check(ctx context.Context, condition sdk.Condition) (sdk.Status, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) (sdk.Status, error) {
		return ready.NewChecker(hub, p.client.local).Condition(ctx, condition)
	})
}

func (p pluginAPI) Apply(ctx context.Context, objects ...sdk.Object) error {
	return p.client.write(ctx, func(hub *watch.Hub) error {
		var failures []error
		for _, object := range objects {
			if _, err := hub.Conn().Apply(ctx, object, api.Write{Manager: p.manager}); err != nil {
				failures = append(failures, err)
			}
		}
		return api.Summarise(failures)
	})
}

func (p pluginAPI) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) (sdk.Object, error) {
		return hub.Conn().Patch(ctx, ref, patch, p.manager)
	})
}

func (p pluginAPI) Delete(ctx context.Context, ref sdk.Ref, options sdk.DeleteOptions) error {
	return p.client.write(ctx, func(hub *watch.Hub) error {
		return hub.Conn().Delete(ctx, ref, api.Deletion{DeleteOptions: options})
	})
}

func (p pluginAPI) Evict(ctx context.Context, namespace, pod string) error {
	return p.client.write(ctx, func(hub *watch.Hub) error { return hub.Conn().Evict(ctx, namespace, pod) })
}

func (p pluginAPI) Do(ctx context.Context, request sdk.Request) ([]byte, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) ([]byte, error) {
		if err := hub.NoteHealth(ctx); err != nil {
			return nil, err
		}
		return hub.Conn().Do(ctx, request)
	})
}

func (p pluginAPI) Stream(ctx context.Context, path, subprotocol string) (io.ReadWriteCloser, error) {
	return connected(ctx, p.client, func(hub *watch.Hub) (io.ReadWriteCloser, error) {
		return hub.Conn().Stream(ctx, path, subprotocol)
	})
}
