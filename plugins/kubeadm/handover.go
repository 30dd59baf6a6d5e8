package kubeadm

import (
	"context"
	"slices"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// A kubelet that starts ends no earlier static pod until it has heard from the API, and an API server
// that has lost its etcd keeps it waiting for minutes. So when new authorities restart all three, the kubelet comes last.
const (
	// outdatedFile lists the containers that are to be replaced. A reboot ends them, and takes it away.
	outdatedFile = sdk.RunDir + "/kubeadm/outdated-containers.json"
	// handoverWithin is twice the API server's grace period.
	handoverWithin = time.Minute
)

// noteOutdated must come before the authorities are installed.
func noteOutdated(ctx context.Context, host *sdk.Host, next bootstrap.Authorities) error {
	held, _ := readAuthorityFiles(host)                      // then all are outdated
	running, _ := host.Runtime.Running(ctx, systemNamespace) // early in a boot there is no runtime, and no container
	names := []string{apiServer}
	if file := etcdCA().public; trustOf(held[file]) != trustOf(next[file]) {
		names = append(names, etcdPod)
	}
	return keelson.WriteJSON(host, outdatedFile, containerIDs(running, names...))
}

// awaitHandover returns once the kubelet may be restarted.
func awaitHandover(ctx context.Context, host *sdk.Host) {
	outdated, _ := keelson.ReadJSON[[]string](ctx, host, outdatedFile) // the wait only saves time
	if len(outdated) == 0 {
		return
	}
	_ = host.Progress.Report(ctx, "the control plane's earlier pods to end", "") // the wait matters more
	for began := time.Now(); time.Since(began) < handoverWithin; {
		running, _ := host.Runtime.Running(ctx, systemNamespace)
		if !slices.ContainsFunc(running, func(c sdk.Container) bool { return slices.Contains(outdated, c.ID) }) || pause(ctx) != nil {
			return
		}
	}
}
