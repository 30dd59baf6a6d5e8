package kubeadm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// steadyFor outlasts a program that starts only to refuse its flags or its data.
const steadyFor = 5 * time.Second

// probation times the new pods of an upgrade. Its clocks start again with each boot.
type probation struct {
	pods, containers plan.Stopwatch
}

type verdict struct {
	works bool
	// awaited follows "waiting for", and is about pod.
	awaited, pod string
	failingFor   time.Duration
}

func (p *probation) check(ctx context.Context, host *sdk.Host, a attempt, names []string) (verdict, error) {
	age := p.pods.Observe(fmt.Sprint(a.Snapshot, names))
	running, err := host.Runtime.Running(ctx, systemNamespace)
	if err != nil {
		return verdict{}, err
	}
	running = slices.DeleteFunc(running, func(c sdk.Container) bool { return slices.Contains(a.Replaces, c.ID) })
	steady := p.containers.Observe(fmt.Sprint(containerIDs(running, names...)))
	for _, name := range names {
		if awaited := awaitedOf(ctx, host, name, running); awaited != "" {
			if !peersAllowQuorum(ctx, host) {
				p.pods = plan.Stopwatch{} // no version could work now
				return verdict{awaited: "enough of etcd's other members for a quorum"}, nil
			}
			return verdict{awaited: awaited, pod: name, failingFor: age}, nil
		}
	}
	return verdict{works: steady >= steadyFor, awaited: "the new pods to keep running"}, nil
}

// awaitedOf is empty for a pod that runs, and answers if it is one that can be asked.
func awaitedOf(ctx context.Context, host *sdk.Host, name string, running []sdk.Container) string {
	if installed, _ := staticPods(name).Check(ctx, host); !installed.Ready || len(containerIDs(running, name)) == 0 {
		return "the new " + name + " to run"
	}
	var silence error
	switch name {
	case etcdPod:
		_, silence = localQuorum(ctx, host)
	case apiServer:
		silence = engine.AskAPI(ctx, host, "/readyz")
	}
	if silence != nil {
		return "the new " + name + " to answer"
	}
	return ""
}

func containerIDs(containers []sdk.Container, names ...string) []string {
	var ids []string
	for _, c := range containers {
		if slices.Contains(names, c.Name) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func peersAllowQuorum(ctx context.Context, host *sdk.Host) bool {
	r, _ := readJoinState(ctx, host) // cluster-membership reports a damaged one
	present := 1
	for _, peer := range r.Peers {
		if etcd.Listening(ctx, peer) {
			present++
		}
	}
	return present > (len(r.Peers)+1)/2
}
