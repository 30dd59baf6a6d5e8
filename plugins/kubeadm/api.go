package kubeadm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/election"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const apiStartedName = "api-started"

// apiStartedComponent is ready once the API server reads from etcd, which is
// seconds before it calls itself ready.
func apiStartedComponent() sdk.Component {
	return sdk.Component{
		Name:  apiStartedName,
		Needs: []string{sdk.Kubelet},
		After: []string{voteName},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			asked := time.Now()
			if err := sdk.IgnoreNotFound(engine.AskAPI(ctx, host, election.LeasesPath+scheduler)); err != nil {
				return awaitAPI(ctx, host, "answer", pointsToEtcd(err, asked)), nil
			}
			return sdk.Ready(), nil
		},
	}
}

func apiComponent() sdk.Component {
	return sdk.Component{
		Name:     "kube-apiserver",
		Provides: []string{sdk.KubernetesAPI},
		Needs:    []string{apiStartedName},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			asked := time.Now()
			if err := engine.AskAPI(ctx, host, "/readyz"); err != nil {
				return awaitAPI(ctx, host, "report that it is ready", pointsToEtcd(err, asked)), nil
			}
			return sdk.Ready().WithRecheck(plan.WhileReady), nil
		},
	}
}

// remoteAPIComponent is a worker's, which has no API server of its own.
func (d *driver) remoteAPIComponent() sdk.Component {
	component := plan.Planner(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		if engine.AskAPI(ctx, host, "/readyz") != nil {
			return plan.Await("the API server at %s to report that it is ready", d.board.Cluster.Endpoint), nil
		}
		return plan.Report(sdk.Ready().WithRecheck(plan.WhileReady)), nil
	}).Component("kube-apiserver", sdk.Kubelet)
	component.Provides = []string{sdk.KubernetesAPI}
	return component
}

// pointsToEtcd saves etcd the questions of an ordinary boot, when the API server refuses at once.
func pointsToEtcd(failure error, asked time.Time) bool {
	return time.Since(asked) > time.Second || strings.Contains(failure.Error(), "[-]etcd")
}

// awaitAPI keeps one progress token, so that a crash loop counts as a stall.
func awaitAPI(ctx context.Context, host *sdk.Host, verb string, askEtcd bool) sdk.Status {
	status, _ := checkContainers(ctx, host, etcdPod, apiServer) // it only sharpens the message
	if status.Drifted {
		return status
	}
	if status.Message == "" {
		status = sdk.Waiting("the API server to %s", verb)
		if r, _ := readJoinState(ctx, host); len(r.Peers) > 0 {
			status.Message += fmt.Sprintf(", which takes a quorum of etcd: its other members are at %s", r.Peers)
		}
	}
	if askEtcd && etcdIsSilent(ctx, host) {
		status.Message = "etcd, which runs and does not answer (the kubelet restarts it within three minutes), " +
			"and then for " + status.Message
	}
	status.Message += moveNote(ctx, host)
	return status.WithProgress(verb).WithRecheck(plan.WhileWaiting)
}

func etcdIsSilent(ctx context.Context, host *sdk.Host) bool {
	running, _ := host.Runtime.Running(ctx, systemNamespace)
	return len(containerIDs(running, etcdPod)) > 0 && !answers(ctx, host)
}

// moveNote names both addresses of a member that has moved, until its peers have learnt of it.
func moveNote(ctx context.Context, host *sdk.Host) string {
	r, _ := readJoinState(ctx, host) // cluster-membership reports a damaged one
	node, err := host.Facts.Node(ctx)
	if err != nil || len(r.Peers) == 0 || !r.Address.IsValid() || r.Address == node.Address {
		return ""
	}
	return fmt.Sprintf("; this node was at %s and is now at %s, "+
		"which etcd follows only while a quorum of its members have kept their addresses: otherwise put the old ones back",
		r.Address, node.Address)
}

func checkContainers(ctx context.Context, host *sdk.Host, names ...string) (sdk.Status, error) {
	running, err := host.Runtime.Running(ctx, systemNamespace)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(running, func(c sdk.Container) bool { return c.Name == name }) {
			return awaitContainer(ctx, host, name).WithRecheck(4 * plan.WhileWaiting), nil
		}
	}
	return sdk.Ready(), nil
}

// awaitContainer reports a refused setting as drift, since no wait will help.
func awaitContainer(ctx context.Context, host *sdk.Host, pod string) sdk.Status {
	kubelet, _, _ := sharedKubeletConfig(ctx, host) // without one, the logs are in the usual place
	log, written := latestLog(podLogs(host, kubelet, pod))
	// An older log is that of a pod which has been replaced.
	if manifest, err := os.Stat(host.Path(staticPodDir + "/" + pod + ".yaml")); err == nil &&
		written.After(manifest.ModTime()) {
		if refusal := refusalIn(lastLines(log)); refusal != "" {
			return sdk.Drifted("%s refuses to start: %.300s; see extra_args and patches in [plugins.kubeadm]", pod, refusal)
		}
	}
	return sdk.Waiting("the %s container to run; its log is below %s", pod, podLogsDir(kubelet))
}
