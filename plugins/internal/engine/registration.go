package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"keelson.dev/keelson/sdk"
)

type registration struct {
	leaving func(context.Context, *sdk.Host) bool
	seen    atomic.Bool
}

// RegistrationComponent brings back a deleted Node, which a kubelet registers
// only as it starts, by restarting the service that runs the kubelet. It
// does nothing while leaving, which may be nil, says that the node is meant to go.
func RegistrationComponent(service string, leaving func(context.Context, *sdk.Host) bool) sdk.Component {
	r := &registration{leaving: leaving}
	return sdk.Component{
		Name:  "kubelet-registration",
		Needs: []string{sdk.KubernetesAPI},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			if status, err := r.check(ctx, host); !status.Drifted {
				return err
			}
			if err := host.Services.Restart(ctx, service); err != nil {
				return err
			}
			r.seen.Store(false)
			return nil
		},
		Check: r.check,
	}
}

func (r *registration) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	switch _, err := host.Kube.Get(ctx, sdk.NodeRef(node.Name)); {
	case err == nil:
		r.seen.Store(true)
		return sdk.Ready(), nil
	case !errors.Is(err, sdk.ErrNotFound):
		return sdk.Status{}, err
	case r.seen.Load() && (r.leaving == nil || !r.leaving(ctx, host)):
		return sdk.Drifted("Node %s was deleted", node.Name), nil
	}
	return sdk.Waiting("the kubelet to register Node %s", node.Name), nil
}
