package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"keelson.dev/keelson/sdk"
)

// Version returns containerd's version if it answers and its CRI is up.
func (s *Store) Version(ctx context.Context) (string, error) {
	ctx, err := s.begin(ctx, topic{kind: criReady})
	if err != nil {
		return "", err
	}
	version, err := s.client.Version(ctx)
	if err != nil {
		return "", s.cannotAsk(err)
	}
	switch err := s.askCRI(ctx); {
	case status.Code(err) == codes.Unimplemented:
		return "", fmt.Errorf("containerd runs without CRI: %w", s.whyNoCRI(ctx))
	case err != nil:
		return "", fmt.Errorf("containerd's CRI is not up: %s", status.Convert(err).Message())
	}
	return version.Version, nil
}

// askCRI fails until CRI has recovered its state. An empty message is a valid
// request, which saves linking CRI's types.
func (s *Store) askCRI(ctx context.Context) error {
	return s.conn.Invoke(ctx, "/runtime.v1.RuntimeService/Version", &emptypb.Empty{}, &emptypb.Empty{})
}

func (s *Store) whyNoCRI(ctx context.Context) error {
	response, err := s.client.IntrospectionService().Plugins(ctx)
	if err != nil {
		return err
	}
	for _, plugin := range response.Plugins {
		if plugin.InitErr != nil && (plugin.ID == "cri" || strings.HasPrefix(plugin.Type, "io.containerd.cri.")) {
			return fmt.Errorf("%s.%s: %s", plugin.Type, plugin.ID, plugin.InitErr.Message)
		}
	}
	return errors.New("it is disabled in containerd's config, or left out of its build")
}

// Running lists the pods' containers that have a running task, in a Kubernetes
// namespace or, given "", in all.
func (s *Store) Running(ctx context.Context, podNamespace string) ([]sdk.Container, error) {
	ctx, err := s.begin(ctx, topic{kind: runningTasks})
	if err != nil {
		return nil, err
	}
	listed, err := s.client.TaskService().List(ctx, &tasks.ListTasksRequest{})
	if err != nil {
		return nil, s.cannotAsk(err)
	}
	runs := map[string]bool{}
	for _, process := range listed.Tasks {
		runs[process.ID] = process.Status == task.Status_RUNNING
	}
	filter := `labels."io.cri-containerd.kind"==container`
	if podNamespace != "" {
		filter += fmt.Sprintf(`,labels."io.kubernetes.pod.namespace"==%q`, podNamespace)
	}
	records, err := s.client.ContainerService().List(ctx, filter)
	if err != nil {
		return nil, s.cannotAsk(err)
	}
	var running []sdk.Container
	for _, record := range records {
		if runs[record.ID] {
			running = append(running, sdk.Container{
				ID:        record.ID,
				Name:      record.Labels["io.kubernetes.container.name"],
				Pod:       record.Labels["io.kubernetes.pod.name"],
				Namespace: record.Labels["io.kubernetes.pod.namespace"],
				Image:     record.Image,
			})
		}
	}
	slices.SortFunc(running, func(a, b sdk.Container) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return running, nil
}
