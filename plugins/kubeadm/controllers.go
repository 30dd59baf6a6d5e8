package kubeadm

import (
	"context"

	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/engine"
)

const (
	controllersName   = "controllers"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
)

// controllersComponent waits for the API, so that on a first boot the two
// neither hold up the kubelet with their images nor start by backing off.
func (e *engine) controllersComponent() sdk.Component {
	pods := staticPods(controllerManager, scheduler)
	return sdk.Component{
		Name:   controllersName,
		Needs:  []string{sdk.KubernetesAPI, keelson.DeadLeasesName},
		Images: e.release.imagesOf(controllerManager, scheduler),
		Apply:  pods.Apply,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if status, err := pods.Check(ctx, host); !status.Ready {
				return status, err
			}
			return e.checkControllers(ctx, host)
		},
	}
}

func (e *engine) checkControllers(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if status, err := checkContainers(ctx, host, controllerManager, scheduler); !status.Ready {
		return status, err
	}
	return e.leases().Check(ctx, host)
}

func (e *engine) leases() keelson.Leases {
	var names keelson.Leases
	if e.config.ExtraArgs.ControllerManager["leader-elect"] != "false" {
		names = append(names, controllerManager)
	}
	if e.config.ExtraArgs.Scheduler["leader-elect"] != "false" {
		names = append(names, scheduler)
	}
	return names
}
