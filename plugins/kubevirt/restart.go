package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// machinesComponent follows storage so that it is stopped first: storage ends the pods that
// use its volumes. It is a component of its own so that KubeVirt does not wait for storage.
func machinesComponent() sdk.Component {
	return sdk.Component{
		Name: name + "-machines", Needs: []string{name}, After: []string{"storage"}, BestEffort: true,
		Roles: []sdk.Role{sdk.ControlPlane}, // a worker may not ask for a restart
		Stop:  restartMachines,
	}
}

// restartMachines has the machines that a reboot would leave off run again after it.
//
// To KubeVirt, a guest that shuts down with its node has finished, and it keeps nothing to tell
// that from a stop by its user. So the restart is requested while the machine still runs: the
// new instance waits for the cordon to end, and a user's stop, before or after, overrules it.
func restartMachines(ctx context.Context, host *sdk.Host) error {
	node, err := host.OwnNode(ctx)
	if !addonkit.Cordoned(node) { // the guest would boot into the shutdown
		return sdk.IgnoreNotFound(err)
	}
	all, err := host.Kube.List(ctx, instances())
	for _, instance := range all {
		if instance.String("status", "nodeName") != node.Ref().Name {
			continue
		}
		if failure := restart(ctx, host, instance.Ref()); failure != nil {
			ref := instance.Ref()
			err = errors.Join(err, fmt.Errorf(`request a restart of virtual machine %s/%s, which may need "virtctl start": %w`,
				ref.Namespace, ref.Name, failure))
		}
	}
	return err
}

// restart reads the instance last, since KubeVirt would also restart one that has just ended.
func restart(ctx context.Context, host *sdk.Host, ref sdk.Ref) error {
	owner := ref
	owner.Kind = "VirtualMachine"
	machine, err := addon.Lookup(ctx, host, owner)
	// Always needs no help, and KubeVirt never restarts Once.
	if strategy := machine.String("spec", "runStrategy"); strategy != "RerunOnFailure" && strategy != "Manual" {
		return err
	}
	if len(machine.Objects("status", "stateChangeRequests")) > 0 {
		return nil
	}
	instance, err := addon.Lookup(ctx, host, ref)
	if instance.String("status", "phase") != "Running" || addonkit.Deleting(instance) {
		return err
	}
	_, err = host.Kube.Do(ctx, sdk.Request{
		Method: http.MethodPut, Body: []byte("{}"),
		Path: fmt.Sprintf("/apis/%s/v1/namespaces/%s/virtualmachines/%s/restart", subresourcesAPI, ref.Namespace, ref.Name),
	})
	return err
}
