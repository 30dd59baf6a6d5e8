// Package pods stops a node's pods in order, and clears what keeps them from
// starting. It asks only containerd, so it works when the API is down.
package pods

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	// DefaultGrace caps a workload's own grace period. A virtual machine may ask
	// for minutes. TimeoutStopSec in keelson-pods.service must outlast it.
	DefaultGrace = 10 * time.Minute
	// slack is for what takes no time on a sound node: a list, a kill, a
	// network's teardown, an unmount.
	slack = 15 * time.Second
)

// The kubelet notes these on each container, for when it no longer knows the pod.
const (
	graceAnnotation   = "io.kubernetes.pod.terminationGracePeriod"
	preStopAnnotation = "io.kubernetes.container.preStopHandler"
)

// Stop stops the pods of the device under root. No workload gets longer than
// grace to end. A pod that cannot be stopped blocks no other. The kubelet
// must have stopped already.
func Stop(ctx context.Context, root string, grace time.Duration) error {
	root = filepath.Join("/", root)
	conn, err := connect(root)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	r := runtime{cri.NewRuntimeServiceClient(conn)}
	// A second look finds what the kubelet had asked for just before it ended.
	for range 2 {
		running, err := r.list(ctx)
		if err != nil {
			return fmt.Errorf("ask containerd for the pods: %w", err)
		}
		if err := r.stopInOrder(ctx, root, running, grace); err != nil {
			return err
		}
	}
	return nil
}

func connect(root string) (*grpc.ClientConn, error) {
	socket := filepath.Join("/", root, wellknown.RuntimeSocket)
	return grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

type runtime struct{ cri.RuntimeServiceClient }

func (r runtime) stopInOrder(ctx context.Context, root string, running []pod, grace time.Duration) error {
	var failures []error
	for _, s := range stages() {
		members := slices.DeleteFunc(slices.Clone(running), func(p pod) bool { return stageOf(p, running) != s })
		if len(members) > 0 {
			progress.Report(ctx, fmt.Sprintf("stopping %s (%d)", s, len(members)), string(s))
			failures = append(failures, each(members, func(p pod) error { return r.stopPod(ctx, p, s.limit(grace)) }))
		}
		if s == workloads {
			failures = append(failures, releaseVolumes(ctx, root))
		}
	}
	return errors.Join(failures...)
}

func (r runtime) stopPod(ctx context.Context, p pod, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit+slack)
	defer cancel()
	containersErr := each(p.containers, func(c *cri.ContainerStatus) error { return r.stopContainer(ctx, c, limit) })
	_, sandboxErr := r.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: p.GetId()})
	if err := errors.Join(containersErr, sandboxErr); err != nil {
		return fmt.Errorf("stop pod %s/%s: %w", p.namespace(), p.GetMetadata().GetName(), err)
	}
	return nil
}

func (r runtime) stopContainer(ctx context.Context, c *cri.ContainerStatus, limit time.Duration) error {
	seconds := int64(limit.Seconds())
	if own, err := strconv.ParseInt(c.GetAnnotations()[graceAnnotation], 10, 64); err == nil {
		seconds = min(seconds, own)
	}
	var hook struct{ Exec struct{ Command []string } }
	preStop := []byte(c.GetAnnotations()[preStopAnnotation])
	if json.Unmarshal(preStop, &hook) == nil && len(hook.Exec.Command) > 0 && seconds > 0 {
		began := time.Now()
		// As under the kubelet, a hook that fails stops nothing, and one that overruns leaves two seconds.
		_, _ = r.ExecSync(ctx, &cri.ExecSyncRequest{ContainerId: c.GetId(), Cmd: hook.Exec.Command, Timeout: seconds})
		seconds = max(seconds-int64(time.Since(began).Seconds()), 2)
	}
	_, err := r.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: c.GetId(), Timeout: seconds})
	return err
}

// each works on all items at once.
func each[T any](items []T, work func(T) error) error {
	failures := make([]error, len(items))
	var working sync.WaitGroup
	for i, item := range items {
		working.Go(func() { failures[i] = work(item) })
	}
	working.Wait()
	return errors.Join(failures...)
}
