package kubeadm

import (
	"context"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/sdk"
)

const (
	controllersName   = "controllers"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
)

// controllersComponent waits for the API, so that on a first boot the two
// neither delay the kubelet with their images nor start by backing off.
func (d *driver) controllersComponent() sdk.Component {
	pods := staticPods(controllerManager, scheduler)
	return sdk.Component{
		Name:   controllersName,
		Needs:  []string{sdk.KubernetesAPI, election.DeadLeasesName},
		Images: d.release.imagesOf(controllerManager, scheduler),
		Apply:  pods.Apply,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if status, err := pods.Check(ctx, host); !status.Ready {
				return status, err
			}
			return d.checkControllers(ctx, host)
		},
	}
}

func (d *driver) checkControllers(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	// First, so that it sees the one take its lease while the other has yet to start.
	leading, leadersErr := d.leaders.Check(ctx, host, d.leases())
	if status, err := checkContainers(ctx, host, controllerManager, scheduler); !status.Ready {
		return status, err
	}
	return leading, leadersErr
}

// deadLeasesComponent also has the leases seen before the successors take them, which then proves that they lead.
func (d *driver) deadLeasesComponent() sdk.Component {
	component := election.DeadLeasesComponent(apiStartedName)
	release := component.Apply
	component.Apply = func(ctx context.Context, host *sdk.Host) error {
		err := release(ctx, host)
		_, _ = d.leaders.Check(ctx, host, d.leases()) // without this look, the next renewal proves it
		return err
	}
	return component
}

func (d *driver) leases() election.Leases {
	var names election.Leases
	if d.config.ExtraArgs.ControllerManager["leader-elect"] != "false" {
		names = append(names, controllerManager)
	}
	if d.config.ExtraArgs.Scheduler["leader-elect"] != "false" {
		names = append(names, scheduler)
	}
	return names
}
