package pods

import (
	"context"
	"slices"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// history plays containerd with the attempts that it has stored.
type history struct {
	*standIn
	sandboxes  []*cri.PodSandbox
	containers []*cri.Container
}

func (h history) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	return &cri.ListPodSandboxResponse{Items: h.sandboxes}, nil
}

func (h history) ListContainers(context.Context, *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	return &cri.ListContainersResponse{Containers: h.containers}, nil
}

func (h history) RemovePodSandbox(
	_ context.Context, r *cri.RemovePodSandboxRequest,
) (*cri.RemovePodSandboxResponse, error) {
	defer h.lock()()
	h.calls = append(h.calls, r.GetPodSandboxId())
	return &cri.RemovePodSandboxResponse{}, nil
}

func (h history) RemoveContainer(
	_ context.Context, r *cri.RemoveContainerRequest,
) (*cri.RemoveContainerResponse, error) {
	defer h.lock()()
	h.calls = append(h.calls, r.GetContainerId())
	return &cri.RemoveContainerResponse{}, nil
}

func TestWhatIsDatedAfterItsSuccessorIsDropped(t *testing.T) {
	const ready, dead = cri.PodSandboxState_SANDBOX_READY, cri.PodSandboxState_SANDBOX_NOTREADY
	const running, exited = cri.ContainerState_CONTAINER_RUNNING, cri.ContainerState_CONTAINER_EXITED
	const past, now, future = 1, 2, 3
	sandbox := func(id, uid string, attempt uint32, created int64, state cri.PodSandboxState) *cri.PodSandbox {
		metadata := &cri.PodSandboxMetadata{Uid: uid, Attempt: attempt}
		return &cri.PodSandbox{Id: id, Metadata: metadata, CreatedAt: created, State: state}
	}
	container := func(id, name string, attempt uint32, created int64, state cri.ContainerState) *cri.Container {
		about := &cri.ContainerMetadata{Name: name, Attempt: attempt}
		return &cri.Container{Id: id, PodSandboxId: "web0", Metadata: about, CreatedAt: created, State: state}
	}
	h := history{&standIn{}, []*cri.PodSandbox{
		sandbox("etcd0", "etcd", 0, past, dead), sandbox("etcd2", "etcd", 2, now, dead),
		sandbox("etcd1", "etcd", 1, future, dead),
		sandbox("job0", "job", 0, future, dead),
		sandbox("web0", "web", 0, future, ready),
	}, []*cri.Container{
		container("app0", "app", 0, future, exited), container("app1", "app", 1, now, running),
		container("init0", "init", 0, future, exited),
	}}
	_, err := DropMisdated(t.Context(), serve(t, h))
	must(t, err)
	defer h.lock()()
	if want := []string{"app0", "etcd1"}; !slices.Equal(h.calls, want) {
		t.Errorf("removed %q, want %q", h.calls, want)
	}
}
