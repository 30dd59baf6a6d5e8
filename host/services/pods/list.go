package pods

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// pod is a sandbox with the containers that run in it.
type pod struct {
	*cri.PodSandboxStatus
	containers []*cri.ContainerStatus
}

func (p pod) namespace() string { return p.GetMetadata().GetNamespace() }

func (p pod) usesHostNetwork() bool {
	return p.GetLinux().GetNamespaces().GetOptions().GetNetwork() == cri.NamespaceMode_NODE
}

func (p pod) mounts(wanted func(*cri.Mount) bool) bool {
	return slices.ContainsFunc(p.containers, func(c *cri.ContainerStatus) bool {
		return slices.ContainsFunc(c.GetMounts(), wanted)
	})
}

func (p pod) mountsPathWith(part string) bool {
	return p.mounts(func(m *cri.Mount) bool { return strings.Contains(m.GetHostPath(), part) })
}

// list returns the pods of which anything runs. It waits for a containerd that is being restarted.
func (r runtime) list(ctx context.Context) ([]pod, error) {
	ctx, cancel := context.WithTimeout(ctx, slack)
	defer cancel()
	sandboxes, err := r.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return nil, err
	}
	var pods []pod
	for _, sandbox := range sandboxes.GetItems() {
		p, err := r.inspect(ctx, sandbox.GetId())
		if err != nil && status.Code(err) != codes.NotFound {
			return nil, err
		}
		if err == nil && (len(p.containers) > 0 || sandbox.GetState() == cri.PodSandboxState_SANDBOX_READY) {
			pods = append(pods, p)
		}
	}
	return pods, nil
}

func (r runtime) inspect(ctx context.Context, id string) (pod, error) {
	sandbox, err := r.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: id})
	if err != nil {
		return pod{}, err
	}
	running, err := r.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{
		PodSandboxId: id, State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING},
	}})
	p := pod{PodSandboxStatus: sandbox.GetStatus()}
	for _, container := range running.GetContainers() {
		answer, err := r.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container.GetId()})
		if err != nil {
			return pod{}, err
		}
		p.containers = append(p.containers, answer.GetStatus())
	}
	return p, err
}
