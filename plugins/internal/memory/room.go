package memory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// evictionMargin is the free memory below which a kubelet evicts by default.
const evictionMargin = 100 << 20

// lackOfRoom says why the node's pods would not fit once it reserves, or is "".
func (m *Adopter) lackOfRoom(ctx context.Context, host *sdk.Host, node sdk.Object) (string, error) {
	config, configErr := m.Kubelet(ctx, host)
	available, availableErr := availableMemory(host)
	own, ownErr := host.Kube.List(ctx,
		sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName=" + node.Ref().Name})
	unplaced, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName="})
	if err := errors.Join(configErr, availableErr, ownErr, err); err != nil {
		return "", err
	}
	after := config.Clone()
	if err := reserve(after, m.OutsidePods); err != nil {
		return "", err
	}
	reserved := bytesOf(after.String("kubeReserved", "memory")) - bytesOf(config.String("kubeReserved", "memory"))
	allocatable, wanted := bytesOf(node.String("status", "allocatable", "memory")), reserved+m.newRequests(own)
	// A pod that the reboot's drain has evicted may have yet to come back.
	for _, pod := range append(own, unplaced...) {
		phase, size := pod.String("status", "phase"), requestOf(pod)
		if phase != "Succeeded" && phase != "Failed" && size <= allocatable {
			wanted += size
		}
	}
	inMiB := func(size int64) int64 { return (size + 1<<20 - 1) >> 20 }
	switch {
	case wanted > allocatable:
		return fmt.Sprintf("the pods on this node, and those that wait for one, request %d MiB less",
			inMiB(wanted-allocatable)), nil
	case reserved > 0 && reserved+evictionMargin > available:
		return fmt.Sprintf("the pods on this node use %d MiB less", inMiB(reserved+evictionMargin-available)), nil
	}
	return "", nil
}

// newRequests is what the control plane's static pods will request, and do not yet.
func (m *Adopter) newRequests(pods []sdk.Object) (sum int64) {
	if !m.StaticPods {
		return 0
	}
	sizes := controlplane.MemoryRequests()
	for _, pod := range pods {
		if pod.Ref().Namespace == kubeobject.SystemNamespace && requestOf(pod) > 0 {
			delete(sizes, pod.String("metadata", "labels", "component"))
		}
	}
	for _, size := range sizes {
		sum += bytesOf(size)
	}
	return sum
}

// requestOf is at least the memory that the kubelet counts as it admits a pod.
func requestOf(pod sdk.Object) int64 {
	request := func(holder sdk.Object) int64 { return bytesOf(holder.String("resources", "requests", "memory")) }
	var containers, sidecars, largestInit int64
	for _, container := range pod.Objects("spec", "containers") {
		containers += request(container)
	}
	for _, container := range pod.Objects("spec", "initContainers") {
		if container.String("restartPolicy") == "Always" {
			sidecars += request(container)
		} else {
			largestInit = max(largestInit, request(container))
		}
	}
	return max(request(pod.Object("spec")), sidecars+max(containers, largestInit)) +
		bytesOf(pod.String("spec", "overhead", "memory"))
}

var quantityForm = regexp.MustCompile(`^(.*?)(?:([mkMGTPE])|([KMGTPE])i)?$`)

// bytesOf reads a quantity as the API returns it. None is zero.
func bytesOf(quantity string) int64 {
	const most = 1 << 50 // so that no sum overflows
	parts := quantityForm.FindStringSubmatch(strings.TrimSpace(quantity))
	if parts == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(parts[1], 64) // the API has validated it
	if parts[2] != "" {
		amount *= math.Pow(1000, float64(strings.Index("m kMGTPE", parts[2])-1))
	} else if parts[3] != "" {
		amount *= math.Pow(1024, float64(strings.Index("KMGTPE", parts[3])+1))
	}
	return int64(math.Ceil(min(amount, most)))
}

func availableMemory(host *sdk.Host) (int64, error) {
	text, err := os.ReadFile(host.Path("/proc/meminfo"))
	if err != nil {
		return 0, err
	}
	var kiB int64
	_, rest, _ := strings.Cut(string(text), "MemAvailable:")
	if _, err := fmt.Sscan(rest, &kiB); err != nil {
		return 0, fmt.Errorf("read MemAvailable in /proc/meminfo: %w", err)
	}
	return kiB << 10, nil
}
