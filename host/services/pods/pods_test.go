package pods

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// standIn plays containerd for pods that the lab has no images of. Each has
// one container, and both have the pod's name for an ID.
type standIn struct {
	cri.UnimplementedRuntimeServiceServer
	mu    sync.Mutex
	pods  map[string]pod
	stuck string
	calls []string
}

func (s *standIn) lock() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *standIn) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	defer s.lock()()
	answer := &cri.ListPodSandboxResponse{}
	for id := range s.pods {
		answer.Items = append(answer.Items, &cri.PodSandbox{Id: id})
	}
	return answer, nil
}

func (s *standIn) PodSandboxStatus(
	_ context.Context, r *cri.PodSandboxStatusRequest,
) (*cri.PodSandboxStatusResponse, error) {
	defer s.lock()()
	return &cri.PodSandboxStatusResponse{Status: s.pods[r.GetPodSandboxId()].PodSandboxStatus}, nil
}

func (*standIn) ListContainers(_ context.Context, r *cri.ListContainersRequest) (*cri.ListContainersResponse, error) {
	return &cri.ListContainersResponse{Containers: []*cri.Container{{Id: r.GetFilter().GetPodSandboxId()}}}, nil
}

func (s *standIn) ContainerStatus(
	_ context.Context, r *cri.ContainerStatusRequest,
) (*cri.ContainerStatusResponse, error) {
	defer s.lock()()
	return &cri.ContainerStatusResponse{Status: s.pods[r.GetContainerId()].containers[0]}, nil
}

func (s *standIn) ExecSync(_ context.Context, r *cri.ExecSyncRequest) (*cri.ExecSyncResponse, error) {
	defer s.lock()()
	s.calls = append(s.calls, fmt.Sprint(r.GetContainerId(), r.GetCmd()))
	return nil, errors.New("the hook failed")
}

func (s *standIn) StopContainer(_ context.Context, r *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	defer s.lock()()
	s.calls = append(s.calls, fmt.Sprint(r.GetContainerId(), ":", r.GetTimeout()))
	return &cri.StopContainerResponse{}, nil
}

func (s *standIn) StopPodSandbox(_ context.Context, r *cri.StopPodSandboxRequest) (*cri.StopPodSandboxResponse, error) {
	defer s.lock()()
	if r.GetPodSandboxId() == s.stuck {
		return nil, errors.New("its network is stuck")
	}
	delete(s.pods, r.GetPodSandboxId())
	return &cri.StopPodSandboxResponse{}, nil
}

func (s *standIn) add(name string, network cri.NamespaceMode, grace int, mounts ...*cri.Mount) pod {
	namespace, id, _ := strings.Cut(name, "/")
	s.pods[id] = pod{&cri.PodSandboxStatus{
		Id: id, Metadata: &cri.PodSandboxMetadata{Namespace: namespace, Name: id}, Annotations: map[string]string{},
		Linux: &cri.LinuxPodSandboxStatus{Namespaces: &cri.Namespace{Options: &cri.NamespaceOption{Network: network}}},
	}, []*cri.ContainerStatus{
		{Id: id, Mounts: mounts, Annotations: map[string]string{graceAnnotation: fmt.Sprint(grace)}},
	}}
	return s.pods[id]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, s cri.RuntimeServiceServer) (root string) {
	root, err := os.MkdirTemp("", "pods") // t.TempDir is too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	must(t, os.MkdirAll(filepath.Dir(root+wellknown.RuntimeSocket), 0o700))
	listener, err := net.Listen("unix", root+wellknown.RuntimeSocket)
	must(t, err)
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return root
}

func TestPodsStopBeforeWhatTheyNeed(t *testing.T) {
	const own, node = cri.NamespaceMode_POD, cri.NamespaceMode_NODE
	volume := &cri.Mount{HostPath: "/var/lib/kubelet/pods/1/volumes/kubernetes.io~csi/pvc-1/mount"}
	s := &standIn{pods: map[string]pod{}, stuck: "web"}
	s.add("shop/web", own, 30)
	s.add("shop/gateway", node, 3600)
	s.add("store/backup", own, 20, volume)
	s.add("store/driver", own, 30, &cri.Mount{
		HostPath: "/var/lib/kubelet/pods", Propagation: cri.MountPropagation_PROPAGATION_BIDIRECTIONAL,
	})
	s.add("store/replicas", own, 30)
	s.add("kube-system/dns", own, 10)
	s.add("kube-system/api", node, 30)
	s.add("net/cni", node, 30, &cri.Mount{HostPath: "/etc/cni/net.d"})
	s.add("kube-system/etcd", node, 30).Annotations[wellknown.StopLast] = "true"

	err := Stop(t.Context(), serve(t, s), DefaultGrace)
	if err == nil || !strings.Contains(err.Error(), "stop pod shop/web") {
		t.Errorf("the stuck pod is not named: %v", err)
	}
	calls := s.calls
	for _, want := range [][]string{
		{"backup:20", "gateway:600", "web:30"}, {"dns:10", "driver:15", "replicas:15"}, {"api:3", "cni:3"}, {"etcd:15"},
	} {
		if len(calls) < len(want) || !slices.Equal(slices.Sorted(slices.Values(calls[:len(want)])), want) {
			t.Fatalf("want %q next in %q", want, s.calls)
		}
		calls = calls[len(want):]
	}
}

func TestAGuestEndsInItsOwnTimeWhileItsAgentRuns(t *testing.T) {
	const own = cri.NamespaceMode_POD
	s := &standIn{pods: map[string]pod{}}
	s.add("virt/handler", own, 330,
		&cri.Mount{HostPath: "/var/run/kubevirt", Propagation: cri.MountPropagation_PROPAGATION_BIDIRECTIONAL},
		&cri.Mount{HostPath: "/var/lib/kubelet", Propagation: cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER})
	s.add("vms/slow", own, 210)
	s.add("virt/beside", own, 60)
	must(t, Stop(t.Context(), serve(t, s), DefaultGrace))
	slices.Sort(s.calls[:2])
	if got := strings.Join(s.calls, " "); got != "beside:60 slow:210 handler:15" {
		t.Errorf("got %s", got)
	}
}

func TestSystemdWaitsForEveryStage(t *testing.T) {
	unit, err := os.ReadFile("../../../rootfs/usr/lib/systemd/system/keelson-pods.service")
	must(t, err)
	_, value, _ := strings.Cut(string(unit), "\nTimeoutStopSec=")
	value, _, _ = strings.Cut(value, "\n")
	limit, err := time.ParseDuration(strings.TrimSuffix(value, "in"))
	must(t, err)
	needed := 2 * slack // to list the pods, and to release their volumes
	for _, s := range stages() {
		needed += s.limit(DefaultGrace) + slack
	}
	if limit <= needed {
		t.Errorf("systemd waits %s for what may take %s", limit, needed)
	}
}

func TestAPreStopCommandComesFirstAndMayFail(t *testing.T) {
	s := &standIn{pods: map[string]pod{}}
	db := s.add("shop/db", cri.NamespaceMode_POD, 1)
	db.containers[0].Annotations[preStopAnnotation] = `{"exec":{"command":["flush","all"]}}`
	must(t, Stop(t.Context(), serve(t, s), DefaultGrace))
	if got := strings.Join(s.calls, " "); got != "db[flush all] db:2" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyDriversVolumesAreUnmounted(t *testing.T) {
	testenv.Root(t)
	const inside = "PODS_TEST_HAS_OWN_MOUNTS"
	if os.Getenv(inside) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), inside+"=1")
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	root := t.TempDir()
	stays := map[string]bool{
		"/node/kubelet/pods/1/volumes/kubernetes.io~csi/a/mount":  false,
		"/node/kubelet/plugins/kubernetes.io/csi/d/1/globalmount": false,
		"/node/kubelet/pods/1/volumes/kubernetes.io~secret/a":     true,
		"/other/kubelet/pods/1/volumes/kubernetes.io~csi/a/mount": true,
	}
	for path := range stays {
		must(t, os.MkdirAll(root+path, 0o700))
		must(t, syscall.Mount("tmpfs", root+path, "tmpfs", 0, ""))
	}
	must(t, releaseVolumes(t.Context(), root+"/node"))
	for path, want := range stays {
		if mounted := syscall.Unmount(root+path, 0) == nil; mounted != want {
			t.Errorf("%s: mounted is %t", path, mounted)
		}
	}
}
