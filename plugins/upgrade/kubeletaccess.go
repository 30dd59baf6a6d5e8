package upgrade

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
)

// systemNamespace has a pod on every node, and is the least likely to be under a policy.
const systemNamespace = "kube-system"

// checkLogsAndExec does to a container on a node what kubectl would. Both
// requests go by way of the API server to that node's kubelet.
func checkLogsAndExec(ctx context.Context, kube sdk.Kube, node string) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	pods, err := kube.List(ctx, sdk.Query{
		APIVersion: "v1", Kind: "Pod", Namespace: systemNamespace, Fields: "spec.nodeName=" + node,
	})
	if err != nil {
		return fmt.Errorf("find a pod to try kubectl logs and exec on: %w", err)
	}
	for _, pod := range pods {
		for _, container := range pod.Objects("status", "containerStatuses") {
			// One that fails may have ended since its status was written.
			if container.Object("state", "running") != nil {
				if err = tryContainer(ctx, kube, pod.Ref().Name, container.String("name")); err == nil || ctx.Err() != nil {
					return err
				}
			}
		}
	}
	return err
}

func tryContainer(ctx context.Context, kube sdk.Kube, pod, container string) error {
	base := path.Join("/api/v1/namespaces", systemNamespace, "pods", pod)
	query := url.Values{"container": {container}, "tailLines": {"1"}, "limitBytes": {"1"}}
	if _, err := kube.Do(ctx, sdk.Request{Path: base + "/log?" + query.Encode()}); isFault(err) {
		return fmt.Errorf("kubectl logs does not work: %w", err)
	}
	// The runtime accepts the stream before it looks for the program, so none need exist.
	query = url.Values{"container": {container}, "command": {"/keelson-exec-check"}, "stdout": {"true"}}
	stream, err := kube.Stream(ctx, base+"/exec?"+query.Encode(), "v4.channel.k8s.io")
	if err == nil {
		_, _ = io.Copy(io.Discard, stream) // the error that the program is missing
		_ = stream.Close()
	} else if isFault(err) {
		return fmt.Errorf("kubectl exec does not work: %w", err)
	}
	return nil
}

// isFault leaves out what the cluster's owner has asked for: a kubelet
// without its debugging handlers, and an admission policy against exec.
// A webhook that is down is its add-on's fault, and is reported there.
func isFault(err error) bool {
	if err == nil {
		return false
	}
	for _, wanted := range []string{
		"does not allow this method", "Debug endpoints are disabled", // for logs, and for exec
		"denied the request", "denied request", "failed calling webhook",
	} {
		if strings.Contains(err.Error(), wanted) {
			return false
		}
	}
	return true
}
