package kubeadm

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/engine"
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
			if sdk.IgnoreNotFound(keelson.AskAPI(ctx, host, keelson.LeasesPath+scheduler)) != nil {
				return awaitAPI(ctx, host, "answer"), nil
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
			if keelson.AskAPI(ctx, host, "/readyz") != nil {
				return awaitAPI(ctx, host, "report that it is ready"), nil
			}
			return sdk.Ready().WithRecheck(whileReady), nil
		},
	}
}

// remoteAPIComponent is a worker's, which has no API server of its own.
func (e *engine) remoteAPIComponent() sdk.Component {
	component := keelson.Planner(func(ctx context.Context, host *sdk.Host) (keelson.Step, error) {
		if keelson.AskAPI(ctx, host, "/readyz") != nil {
			return keelson.Await("the API server at %s to report that it is ready", e.board.Cluster.Endpoint), nil
		}
		return keelson.Step{Status: sdk.Ready().WithRecheck(whileReady)}, nil
	}).Component("kube-apiserver", sdk.Kubelet)
	component.Provides = []string{sdk.KubernetesAPI}
	return component
}

// awaitAPI keeps one progress token, so that a crash loop counts as a stall.
func awaitAPI(ctx context.Context, host *sdk.Host, verb string) sdk.Status {
	status, _ := checkContainers(ctx, host, "etcd", "kube-apiserver") // it only sharpens the message
	if status.Message == "" {
		status = sdk.Waiting("the API server to %s", verb)
		if r, _ := readRecord(ctx, host); len(r.Peers) > 0 {
			status.Message += fmt.Sprintf(", which takes a quorum of etcd: its other members are at %s", r.Peers)
		}
	}
	status.Message += moveNote(ctx, host)
	return status.WithProgress(verb).WithRecheck(whileWaiting)
}

// moveNote names both addresses of a member that has moved, until its peers have learnt of it.
func moveNote(ctx context.Context, host *sdk.Host) string {
	r, _ := readRecord(ctx, host) // cluster-membership reports a damaged one
	node, err := host.Facts.Node(ctx)
	if err != nil || len(r.Peers) == 0 || !r.Address.IsValid() || r.Address == node.Address {
		return ""
	}
	return fmt.Sprintf("; this node was at %s and is now at %s, which etcd follows only while a quorum of its members have kept their addresses: otherwise put the old ones back",
		r.Address, node.Address)
}

func checkContainers(ctx context.Context, host *sdk.Host, names ...string) (sdk.Status, error) {
	running, err := host.Runtime.Running(ctx, systemNamespace)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(running, func(c sdk.Container) bool { return c.Name == name }) {
			return sdk.Waiting("the %s container to run; its log is below /var/log/pods", name).WithRecheck(4 * whileWaiting), nil
		}
	}
	return sdk.Ready(), nil
}
