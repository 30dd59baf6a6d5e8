package kubeadm

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// rootCAMap is where a pod finds the CA. Most programs read it only as they start.
const rootCAMap = "kube-root-ca.crt"

// planPodList notes which pods to restart, once a new pod would trust both CAs.
func planPodList(ctx context.Context, host *sdk.Host, r rotation) (plan.Step, error) {
	published, mapsErr := host.Kube.List(ctx,
		sdk.Query{APIVersion: "v1", Kind: "ConfigMap", Fields: "metadata.name=" + rootCAMap})
	workloads, err := listWorkloads(ctx, host)
	if err := errors.Join(mapsErr, err); err != nil {
		return plan.Step{}, err
	}
	for _, holder := range published {
		if stageOf(holder.String("data", "ca.crt"), r.CA) == gathering {
			return plan.Await("the controller manager to put the new CA in %s", holder.Ref()), nil
		}
	}
	return r.advance(ctx, host, func(r *rotation) error {
		for _, pod := range slices.Concat(slices.Collect(maps.Values(workloads))...) {
			r.Pods = append(r.Pods, pod.String("metadata", "uid"))
		}
		return nil
	}), nil
}

// listWorkloads lists, by owner, the pods that are given the CA and that come back when they are deleted.
func listWorkloads(ctx context.Context, host *sdk.Host) (map[string][]sdk.Object, error) {
	pods, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod"})
	workloads := map[string][]sdk.Object{}
	for _, pod := range pods {
		phase := pod.String("status", "phase")
		if !mountsRootCA(pod) || pod.String("spec", "nodeName") == "" || phase == "Succeeded" || phase == "Failed" {
			continue
		}
		for _, owner := range pod.Objects("metadata", "ownerReferences") {
			if slices.Contains([]string{"ReplicaSet", "DaemonSet", "StatefulSet"}, owner.String("kind")) {
				workloads[owner.String("uid")] = append(workloads[owner.String("uid")], pod)
			}
		}
	}
	return workloads, err
}

func mountsRootCA(pod sdk.Object) bool {
	return slices.ContainsFunc(pod.Objects("spec", "volumes"), func(volume sdk.Object) bool {
		return slices.ContainsFunc(append(volume.Objects("projected", "sources"), volume), func(source sdk.Object) bool {
			return source.String("configMap", "name") == rootCAMap
		})
	})
}

// planPodRestarts replaces one pod of each workload at a time, as a rollout would. Only the first
// member by name does, since two that each saw no gap would make two.
func planPodRestarts(ctx context.Context, host *sdk.Host, r rotation, q membership.Quorum) (plan.Step, error) {
	workloads, err := listWorkloads(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	var due, awaited []sdk.Object
	for _, owner := range slices.Sorted(maps.Keys(workloads)) {
		if next, obstacle := r.nextOf(workloads[owner]); obstacle != nil {
			awaited = append(awaited, obstacle)
		} else if next != nil {
			due = append(due, next)
		}
	}
	first := q.Node.Name
	for _, member := range q.List {
		first = min(first, member.Name)
	}
	switch {
	case len(due) > 0 && first != q.Node.Name:
		return awaitMember(first, "restart "+due[0].Ref().String()), nil
	case len(due) > 0:
		return plan.Fix(func() (err error) {
			for _, pod := range due {
				err = errors.Join(err, host.Kube.Delete(ctx, pod.Ref(), sdk.DeleteOptions{UID: pod.String("metadata", "uid")}))
			}
			return err
		}, "%s trusts only the old CA", due[0].Ref()), nil
	case len(awaited) > 0:
		return plan.Await("%s to end or get ready, as its workload is restarted; deleting the older pods goes on without it",
			awaited[0].Ref()), nil
	}
	return r.advance(ctx, host, func(r *rotation) error {
		r.Pods = nil
		return nil
	}), nil
}

// nextOf returns a workload's next pod to delete, or the one to wait for. Both are nil once no old one is left.
func (r rotation) nextOf(pods []sdk.Object) (next, obstacle sdk.Object) {
	var starting sdk.Object
	for _, pod := range pods {
		old := slices.Contains(r.Pods, pod.String("metadata", "uid"))
		ready := pod.Condition("Ready").String("status") == "True"
		switch {
		case old && pod.String("metadata", "deletionTimestamp") != "":
			return nil, pod
		case old && !ready:
			return pod, nil // nothing is lost
		case old:
			next = pod
		case !ready:
			starting = pod
		}
	}
	if next == nil {
		return nil, nil
	}
	return next, starting
}

// renewTokenSecrets empties the tokens that the old key has signed, which the controller manager then makes again.
func renewTokenSecrets(ctx context.Context, host *sdk.Host, next bootstrap.Authorities) error {
	public := pemBlocks(next[tokenSigner().public])
	if len(public) == 0 {
		return errors.New("this node does not have the new authorities")
	}
	digest := sha256.Sum256(public[0].Bytes)
	keyID := base64.RawURLEncoding.EncodeToString(digest[:])
	secrets, err := host.Kube.List(ctx,
		sdk.Query{APIVersion: "v1", Kind: "Secret", Fields: "type=kubernetes.io/service-account-token"})
	for _, secret := range secrets {
		token, _ := base64.StdEncoding.DecodeString(secret.String("data", "token")) // the API has encoded it
		encoded, _, _ := strings.Cut(string(token), ".")
		header, _ := base64.RawURLEncoding.DecodeString(encoded)
		if len(token) == 0 || strings.Contains(string(header), keyID) {
			continue
		}
		failure := host.MergePatch(ctx, secret.Ref(), sdk.Object{"data": sdk.Object{"token": nil}})
		if sdk.IgnoreNotFound(failure) != nil {
			return fmt.Errorf("renew the token in %s: %w", secret.Ref(), failure)
		}
	}
	return err
}
