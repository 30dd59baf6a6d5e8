package longhorn

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// attachments are the volumes that are attached to one node.
type attachments struct {
	// leaving names the volumes that detach once pods are deleted. Their controllers recreate those pods.
	leaving []string
	pods    []sdk.Object
	// pinned says that other volumes are used by pods that stay on the node through a drain.
	pinned bool
}

func readAttachments(ctx context.Context, host *sdk.Host, node string) (a attachments, _ error) {
	volumes, err := host.Kube.List(ctx, all("Volume"))
	if err != nil {
		return attachments{}, err
	}
	for _, volume := range volumes {
		if volume.String("status", "currentNodeID") != node || volume.String("status", "state") == "detached" {
			continue
		}
		pods, err := usersOn(ctx, host, node, volume)
		if err != nil {
			return attachments{}, err
		}
		if slices.ContainsFunc(pods, stays) {
			a.pinned = true
		} else {
			a.leaving, a.pods = append(a.leaving, volumeName(volume)), append(a.pods, pods...)
		}
	}
	return a, nil
}

// usersOn returns the pods on a node that use a volume and are not ending.
func usersOn(ctx context.Context, host *sdk.Host, node string, volume sdk.Object) ([]sdk.Object, error) {
	var pods []sdk.Object
	users := volume.Object("status", "kubernetesStatus")
	for _, user := range users.Objects("workloadsStatus") {
		pod, err := addon.Lookup(ctx, host, podRef(users.String("namespace"), user.String("podName")))
		if err != nil {
			return nil, err
		}
		ended := slices.Contains([]string{"Succeeded", "Failed"}, pod.String("status", "phase"))
		if pod.String("spec", "nodeName") == node && !addonkit.Deleting(pod) && !ended {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// stays says whether deleting a pod would lose it, or only bring it back to a cordoned node.
// One that another pod controls, as for a hot-plugged disk, serves that pod.
func stays(pod sdk.Object) bool {
	controller, evictable := kubeobject.Evictable(pod)
	cordon := tolerations{cordonTaint}.objects()[0]
	return !evictable || controller == "" || controller == "Pod" || tolerated(pod.Objects("spec", "tolerations"), cordon)
}

// managerDrainRepairs lets a drain end on a node whose last attached volumes are used
// by pods that stay. They need their instance manager, and its PodDisruptionBudget would
// refuse an eviction for ever.
func managerDrainRepairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	pods, err := host.Kube.List(ctx, sdk.Query{
		APIVersion: "v1", Kind: "Pod", Namespace: namespace, Labels: "longhorn.io/component=instance-manager",
	})
	if err != nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	for _, pod := range pods {
		var a attachments
		node, err := addon.Lookup(ctx, host, sdk.NodeRef(pod.String("spec", "nodeName")))
		if addonkit.Cordoned(node) {
			a, err = readAttachments(ctx, host, node.Ref().Name)
		}
		if err != nil {
			return nil, err
		}
		pinned := a.pinned && len(a.leaving) == 0
		if pinned != (pod.Get("metadata", "annotations", sdk.StaysOnNode) != nil) {
			change := sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{sdk.StaysOnNode: addonkit.Flag(pinned)}}}
			repairs = append(repairs,
				addonkit.PatchRepair(host, pod.Ref(), change, "the annotation %s of %s is out of date", sdk.StaysOnNode, pod.Ref()))
		}
	}
	return repairs, nil
}
