package pods

import (
	"context"
	"errors"
	"fmt"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// attempt is a sandbox or a container: one of a series that the kubelet numbers.
type attempt struct {
	id, series string
	number     uint32
	created    int64
	dead       bool
}

// DropMisdated removes each dead sandbox and container that has a later date
// than its successor, as after the clock was set back. The kubelet goes by the
// dates: it would end the successor, and ask for its name again for ever.
func DropMisdated(ctx context.Context, root string) (dropped []string, err error) {
	conn, err := connect(root)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, slack)
	defer cancel()
	r := runtime{cri.NewRuntimeServiceClient(conn)}
	sandboxes, containers, err := r.attempts(ctx)
	for _, container := range misdated(containers) {
		_, failed := r.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: container.id})
		dropped, err = append(dropped, container.series), errors.Join(err, failed)
	}
	for _, sandbox := range misdated(sandboxes) {
		_, failed := r.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox.id})
		dropped, err = append(dropped, sandbox.series), errors.Join(err, failed)
	}
	return dropped, err
}

func (r runtime) attempts(ctx context.Context) (sandboxes, containers []attempt, err error) {
	listed, sandboxErr := r.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	inside, containerErr := r.ListContainers(ctx, &cri.ListContainersRequest{})
	if err := errors.Join(sandboxErr, containerErr); err != nil {
		return nil, nil, fmt.Errorf("ask containerd for the pods: %w", err)
	}
	podOf := map[string]string{}
	for _, s := range listed.GetItems() {
		about := s.GetMetadata()
		podOf[s.GetId()] = about.GetNamespace() + "_" + about.GetName() + "_" + about.GetUid()
		dead := s.GetState() == cri.PodSandboxState_SANDBOX_NOTREADY
		sandboxes = append(sandboxes, attempt{s.GetId(), podOf[s.GetId()], about.GetAttempt(), s.GetCreatedAt(), dead})
	}
	for _, c := range inside.GetContainers() {
		if pod, known := podOf[c.GetPodSandboxId()]; known {
			about, dead := c.GetMetadata(), c.GetState() == cri.ContainerState_CONTAINER_EXITED
			containers = append(containers,
				attempt{c.GetId(), pod + "/" + about.GetName(), about.GetAttempt(), c.GetCreatedAt(), dead})
		}
	}
	return sandboxes, containers, nil
}

func misdated(all []attempt) (found []attempt) {
	latest := map[string]attempt{}
	for _, a := range all {
		if a.number >= latest[a.series].number {
			latest[a.series] = a
		}
	}
	for _, a := range all {
		if successor := latest[a.series]; a.dead && a.number < successor.number && a.created > successor.created {
			found = append(found, a)
		}
	}
	return found
}
