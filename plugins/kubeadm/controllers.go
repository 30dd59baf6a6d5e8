package kubeadm

import (
	"context"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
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
	// First, so that it sees the one take its lease while the other has yet to start.
	leading, leadersErr := e.leaders.Check(ctx, host, e.leases())
	if status, err := checkContainers(ctx, host, controllerManager, scheduler); !status.Ready {
		return status, err
	}
	return leading, leadersErr
}

// deadLeasesComponent also has the leases seen before the successors take them, which then proves that they lead.
func (e *engine) deadLeasesComponent() sdk.Component {
	component := keelson.DeadLeasesComponent(apiStartedName)
	release := component.Apply
	component.Apply = func(ctx context.Context, host *sdk.Host) error {
		err := release(ctx, host)
		_, _ = e.leaders.Check(ctx, host, e.leases()) // without this look, the next renewal proves it
		return err
	}
	return component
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
