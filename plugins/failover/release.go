package failover

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

// release does at once what Kubernetes would within a minute or more of the taint. Its node controller waits 50 s for
// the kubelet, and from the start again if its leader was on the dead node. Its pod collector then runs every 20 s.
func release(ctx context.Context, host *sdk.Host, n node) (repairs []addonkit.Repair, _ error) {
	pods, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName=" + n.name})
	if err != nil {
		return nil, err
	}
	// The pods are the dead boot's only if the Node has not changed while they were read.
	if now, err := host.Kube.Get(ctx, n.Ref()); err != nil || readNode(now).Boot != n.Boot {
		return nil, sdk.IgnoreNotFound(err)
	}
	if n.ready() { // Longhorn goes by this alone
		repairs = append(repairs, setReady(host, n.Object, "Unknown", "NodeStatusUnknown"))
	}
	for _, pod := range pods {
		switch {
		case addonkit.Deleting(pod) && pod.Int("metadata", "deletionGracePeriodSeconds") > 0:
			repairs = append(repairs, forceDelete(host, pod))
		case !addonkit.Deleting(pod) && pod.Condition("Ready").String("status") == "True":
			// The node controller does this only when it has changed the Node's condition itself.
			repairs = append(repairs, setReady(host, pod, "False", "NodeNotReady"))
		}
	}
	return repairs, nil
}

func setReady(host *sdk.Host, object sdk.Object, status, reason string) addonkit.Repair {
	changed := object.Clone()
	changed.Condition("Ready").Merge(sdk.Object{
		"status": status, "reason": reason, "message": "The node has stopped, and is out of service.",
		"lastTransitionTime": timestamp(),
	})
	change := sdk.Object{"status": sdk.Object{"conditions": changed.Get("status", "conditions")}}
	body, _ := json.Marshal(unlessChanged(object, change)) // it is plain data
	return addonkit.Repair{
		Problem: fmt.Sprintf("%s has stopped, and still counts as ready", object.Ref()),
		Fix: func(ctx context.Context) error {
			_, err := host.Kube.Patch(ctx, object.Ref(), sdk.Patch{Body: body, Subresource: "status"})
			return err
		},
	}
}

// forceDelete names the pod's UID, since a StatefulSet's next pod has the same name.
func forceDelete(host *sdk.Host, pod sdk.Object) addonkit.Repair {
	ref := pod.Ref()
	options, _ := json.Marshal(sdk.Object{ // it is plain data
		"gracePeriodSeconds": 0, "preconditions": sdk.Object{"uid": pod.String("metadata", "uid")},
	})
	return addonkit.Repair{
		Problem: fmt.Sprintf("%s waits for a kubelet that has stopped", ref),
		Fix: func(ctx context.Context) error {
			_, err := host.Kube.Do(ctx, sdk.Request{
				Method: http.MethodDelete, Path: "/api/v1/namespaces/" + ref.Namespace + "/pods/" + ref.Name, Body: options,
			})
			return err
		},
	}
}
