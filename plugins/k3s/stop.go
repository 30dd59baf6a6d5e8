package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/retry"
)

// killWithin is ample for a killed process to release its ports.
const killWithin = 20 * time.Second

// stop stops the service, and then any k3s that the init system has lost
// sight of. Pods go on: their shims are containerd's.
func stop(ctx context.Context, host *sdk.Host) error {
	if err := sdk.IgnoreNotFound(host.Services.Stop(ctx, serviceName)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, killWithin)
	defer cancel()
	for left := orphans(host); len(left) > 0; left = orphans(host) {
		for _, pid := range left {
			if err := unix.Kill(pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("end the orphaned k3s process %d: %w", pid, err)
			}
		}
		if retry.Sleep(ctx, plan.WhileWaiting) != nil {
			return fmt.Errorf("the k3s processes %v outlive being killed, as if a disk hung: reboot", left)
		}
	}
	return nil
}

// orphans lists the device's own servers and agents: not "k3s kubectl", nor a k3s in a pod.
func orphans(host *sdk.Host) (pids []int) {
	device, err := os.Readlink(host.Path("/proc/self/ns/pid"))
	if err != nil {
		return nil
	}
	folders, _ := filepath.Glob(host.Path("/proc/[0-9]*")) // the pattern is valid
	for _, folder := range folders {
		// k3s rewrites its command line as one text.
		line, _ := os.ReadFile(folder + "/cmdline") // it may have ended
		words := strings.Fields(strings.ReplaceAll(string(line), "\x00", " "))
		if len(words) < 2 || path.Base(words[0]) != "k3s" || (words[1] != "server" && words[1] != "agent") {
			continue
		}
		pid, err := strconv.Atoi(path.Base(folder))
		if namespace, _ := os.Readlink(folder + "/ns/pid"); err == nil && namespace == device {
			pids = append(pids, pid)
		}
	}
	return pids
}

// requireFreePorts names the cause of what would otherwise be a crash loop.
func requireFreePorts(host *sdk.Host, r joinState) error {
	const balancerPort, kubeletPort, listening = 6444, 10250, "0A"
	ports := []int64{balancerPort, kubeletPort}
	if r.isServer() {
		ports = append(ports, controlplane.APIPort)
	}
	if r.Etcd {
		ports = append(ports, etcd.ClientPort, etcd.PeerPort)
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		sockets, _ := os.ReadFile(host.Path(table)) // a kernel need not have IPv6
		for line := range strings.Lines(string(sockets)) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening {
				_, hex, _ := strings.Cut(fields[1], ":")
				if port, _ := strconv.ParseInt(hex, 16, 32); slices.Contains(ports, port) {
					return fmt.Errorf(`k3s needs port %d, but another program listens there: "ss -ltnp" names it`, port)
				}
			}
		}
	}
	return nil
}
