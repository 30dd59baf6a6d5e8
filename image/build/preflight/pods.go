package preflight

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// dropKnownPriority avoids storing a PriorityClass, which the server would learn of at an unknown time.
func (c *cluster) dropKnownPriority(object sdk.Object) {
	spec := manifest.PodSpec(object)
	if slices.ContainsFunc(c.entries, func(e *entry) bool {
		return e.is("scheduling.k8s.io", "PriorityClass") && e.ref.Name == spec.String("priorityClassName")
	}) {
		delete(spec, "priorityClassName")
		delete(spec, "priority")
		delete(spec, "preemptionPolicy")
	}
}

// podFaults asks whether a workload's pods would be admitted, as by Pod Security.
func (c *cluster) podFaults(ctx context.Context, e *entry) ([]fault, error) {
	at := []string{"spec", "template"}
	if e.is("batch", "CronJob") {
		at = []string{"spec", "jobTemplate", "spec", "template"}
	}
	if !slices.Contains([]string{"apps/v1", "batch/v1"}, e.ref.APIVersion) || e.object.Object(at...) == nil {
		return nil, nil
	}
	pod := e.object.Object(at...).Clone()
	metadata := sdk.Object{"name": "pod", "namespace": e.ref.Namespace}
	pod.Merge(sdk.Object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
	status, err := c.dryRun(ctx, pod)
	if status == nil || status.Code != http.StatusForbidden { // a controller fills in what else a pod lacks
		return nil, err
	}
	_, reason, _ := strings.Cut(status.Message, "is forbidden: ")
	return []fault{{append(at, "spec"), "its pods would be refused: " + reason}}, nil
}

// imageFaults parses names as the kubelet does. The API server takes any.
func imageFaults(object sdk.Object) (faults []fault) {
	for _, container := range manifest.Containers(object) {
		image := container.String("image")
		if _, err := archive.Normalize(image); err == nil || image == "" {
			continue
		}
		eachText(nil, object, func(path []string, text string) {
			if text == image && path[len(path)-1] == "image" {
				message := fmt.Sprintf("%q is not the name of an image, so no pod would start", image)
				faults = append(faults, fault{path, message})
			}
		})
	}
	return faults
}
