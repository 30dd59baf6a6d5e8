package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// A worker may neither read logs nor exec, and one that could would reach every
// node by changing its own address. So on trial it asks the control planes to try.
const (
	// offerAnnotation is on a control plane that answers.
	offerAnnotation = "keelson.dev/checks-kubelets"
	// askAnnotation is the ID of the worker's boot.
	askAnnotation = "keelson.dev/check-kubelet"
	// answerAnnotation is that ID, a space, and [works] or what went wrong.
	answerAnnotation = "keelson.dev/kubelet-checked"
	works            = "works"

	// recheckDelay is the delay after logs or exec have failed.
	recheckDelay = 5 * time.Second
)

func annotation(node sdk.Object, key string) string {
	return node.String("metadata", "annotations", key)
}

func annotate(ctx context.Context, host *sdk.Host, node, key, value string) error {
	change := sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{key: value}}}
	return host.MergePatch(ctx, sdk.NodeRef(node), change)
}

func listNodes(ctx context.Context, kube sdk.Kube) ([]sdk.Object, error) {
	return kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
}

// hasKubernetes is false on a board without an engine.
func hasKubernetes(ctx context.Context, host *sdk.Host) (bool, error) {
	_, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	return err == nil, sdk.IgnoreNotFound(err)
}

// checkKubeletAccess says why logs and exec do not work on this node.
func (j *job) checkKubeletAccess(ctx context.Context) error {
	if has, err := hasKubernetes(ctx, j.host); !has {
		return err
	}
	own, err := j.host.Facts.Node(ctx)
	if err != nil {
		return err
	} else if j.role != sdk.Worker {
		return checkLogsAndExec(ctx, j.host.Kube, own.Name)
	}
	nodes, err := listNodes(ctx, j.host.Kube)
	at := slices.IndexFunc(nodes, func(node sdk.Object) bool { return node.Ref().Name == own.Name })
	if err != nil || at < 0 || !slices.ContainsFunc(nodes, offersChecks) {
		return err
	}
	switch answer, answered := strings.CutPrefix(annotation(nodes[at], answerAnnotation), j.boot.id+" "); {
	case answered && answer == works:
		return nil
	case answered:
		return errors.New(answer)
	case annotation(nodes[at], askAnnotation) != j.boot.id:
		if err := annotate(ctx, j.host, own.Name, askAnnotation, j.boot.id); err != nil {
			return fmt.Errorf("ask a control plane to try kubectl logs and exec: %w", err)
		}
	}
	return errors.New("no control plane has tried kubectl logs and exec on this node yet")
}

func offersChecks(node sdk.Object) bool {
	return annotation(node, offerAnnotation) != "" && node.Condition("Ready").String("status") == "True"
}

// workerChecksComponent answers the workers that are on trial.
func workerChecksComponent() sdk.Component {
	// A kubelet's 401 has the host check the API again, and so would call the Check at once.
	var failed time.Time
	return sdk.Component{
		Name:       "worker-trials",
		Roles:      []sdk.Role{sdk.ControlPlane},
		After:      []string{sdk.KubernetesAPI},
		BestEffort: true,
		Contributions: []sdk.Contribution{
			sdk.Contribute(sdk.NodeMetadata, sdk.Object{"annotations": sdk.Object{offerAnnotation: "true"}}),
		},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			answers, _, err := dueAnswers(ctx, host)
			for node, answer := range answers {
				err = errors.Join(err, annotate(ctx, host, node, answerAnnotation, answer))
			}
			return err
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if time.Since(failed) < recheckDelay {
				return sdk.Ready().WithRecheck(recheckDelay), nil
			}
			switch answers, failing, err := dueAnswers(ctx, host); {
			case len(answers) > 0:
				return sdk.Drifted("a worker on trial waits to hear whether kubectl logs and exec work"), nil
			case failing:
				failed = time.Now()
				return sdk.Ready().WithRecheck(recheckDelay), nil
			default:
				return sdk.Ready(), err
			}
		},
	}
}

// dueAnswers returns, by node, those that are not yet on the Node. The first failure
// stays until one try works, so that control planes never contradict each other.
func dueAnswers(ctx context.Context, host *sdk.Host) (answers map[string]string, failing bool, err error) {
	if has, err := hasKubernetes(ctx, host); !has {
		return nil, false, err
	}
	nodes, err := listNodes(ctx, host.Kube)
	answers = map[string]string{}
	for _, node := range nodes {
		name, boot := node.Ref().Name, annotation(node, askAnnotation)
		answer, answered := strings.CutPrefix(annotation(node, answerAnnotation), boot+" ")
		if boot == "" || boot != node.String("status", "nodeInfo", "bootID") || answer == works {
			continue
		}
		switch fault := checkLogsAndExec(ctx, host.Kube, name); {
		case fault == nil:
			answers[name] = boot + " " + works
		case answered:
			failing = true
		default:
			answers[name] = boot + " " + oneLine(fault)
		}
	}
	return answers, failing, err
}
