package kube_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

// kubelet reports a node as a kubelet does.
func (r *rig) kubelet(name, bootID, ready string) {
	r.Helper()
	r.put(node(name))
	r.status(node(name), `{nodeInfo: {bootID: `+bootID+`}, conditions: [{type: Ready, status: "`+ready+`"}]}`)
}

// runPod reports a pod as ready, and has its container run.
func (r *rig) runPod(name, nodeName, containerID string) {
	r.Helper()
	r.mu.Lock()
	r.running = append(r.running, sdk.Container{ID: containerID})
	r.mu.Unlock()
	r.put(pod(name, nodeName))
	r.status(pod(name, ""), `{phase: Running, conditions: [{type: Ready, status: "True"}],
  containerStatuses: [{name: main, ready: true, containerID: "containerd://`+containerID+`", state: {running: {}}}]}`)
}

func (r *rig) condition(condition sdk.Condition) sdk.Status {
	r.Helper()
	status, err := r.client.For("plugin").Check(r.ctx(), condition)
	r.must(err)
	return status
}

func TestReadyFromTheLastBootDoesNotCount(t *testing.T) {
	statefulSet := strings.Replace(deployment, "Deployment", "StatefulSet", 1)
	for workload, rolledOut := range map[string]string{
		deployment:  `{observedGeneration: 1, replicas: 1, updatedReplicas: 1}`,
		statefulSet: `{observedGeneration: 1, replicas: 1, updatedReplicas: 1}`,
		daemonSet:   `{observedGeneration: 1}`,
	} {
		r := newRig(t)
		r.kubelet("$id", "boot-1", "True")
		set := r.apply(workload)
		r.wantWaiting(r.check(set), "to see its latest change")
		r.status(workload, rolledOut)
		r.reader().after(func() { r.runPod("web-1", "$id", "aaa") }, func(ctx context.Context) bool {
			status, _ := r.client.CheckSet(ctx, set)
			return status.Ready
		})

		r.mu.Lock()
		r.bootID, r.running = "boot-2", nil
		r.mu.Unlock()
		thisNode := sdk.Condition{Object: r.ref(node("$id")), Type: "Ready"}
		r.wantWaiting(r.check(set), "pod web-1 has not been reported by the kubelet since this node booted")
		r.wantWaiting(r.condition(thisNode), "since it booted")
		r.kubelet("$id", "boot-2", "True")
		r.wantReady(r.condition(thisNode))
		r.wantWaiting(r.check(set), "its containers are not running")
		r.runPod("web-1", "$id", "bbb")
		r.wantReady(r.check(set))
	}
}

func TestARolloutIsAwaited(t *testing.T) {
	for workload, want := range map[string]string{
		deployment: "finish rolling out", daemonSet: "update its pod on this node",
	} {
		r := newRig(t)
		r.kubelet("$id", "boot-1", "True")
		r.apply(workload)
		r.runPod("web-1", "$id", "aaa")
		r.status(workload, `{observedGeneration: 1}`)
		set := r.apply(strings.Replace(workload, "web:1", "web:2", 1))
		r.wantWaiting(r.check(set), "to see its latest change")
		r.status(workload, `{observedGeneration: 2}`)
		r.wantWaiting(r.check(set), want)
	}
}

func TestAStuckPodIsExplainedAndMakesNoProgress(t *testing.T) {
	r := newRig(t)
	r.kubelet("$id", "boot-1", "True")
	set := r.apply(deployment)
	r.status(deployment, `{observedGeneration: 1, replicas: 1, updatedReplicas: 1}`)
	r.put(pod("web-0", ""))
	r.status(pod("web-0", ""), `{conditions: [{type: PodScheduled, status: "False", message: Insufficient memory}]}`)
	r.wantWaiting(r.check(set), "pod web-0 cannot be scheduled: Insufficient memory")
	r.delete(pod("web-0", ""))

	r.put(pod("web-1", "$id"))
	container := func(fields string) sdk.Status {
		r.status(pod("web-1", ""), `{containerStatuses: [{name: main, image: "web:1", `+fields+`}]}`)
		return r.check(set)
	}
	pulling := container(`state: {waiting: {reason: ImagePullBackOff}}`)
	r.wantWaiting(pulling, "pod web-1 cannot pull image web:1")
	crashed := container(`containerID: "containerd://a", restartCount: 3,
    state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2}}`)
	r.wantWaiting(crashed, "crash loop", "exit code 2")
	restarted := container(`containerID: "containerd://b", restartCount: 4, state: {running: {}}`)
	if crashed.Token() != restarted.Token() || crashed.Token() == pulling.Token() {
		t.Errorf("the tokens are %q, %q and %q", pulling.Token(), crashed.Token(), restarted.Token())
	}
}

func TestANodeThatIsDownIsAWarning(t *testing.T) {
	twoReplicas := strings.Replace(deployment, "spec: {", "spec: {replicas: 2, ", 1)
	for workload, status := range map[string]string{
		daemonSet:   `{observedGeneration: 1}`,
		twoReplicas: `{observedGeneration: 1, replicas: 2, updatedReplicas: 2}`,
	} {
		r := newRig(t)
		r.kubelet("$id", "boot-1", "True")
		r.kubelet("$id-peer", "other", "Unknown")
		set := r.apply(workload)
		r.status(workload, status)
		r.runPod("web-2", "$id-peer", "bbb")
		r.wantWaiting(r.check(set))
		r.runPod("web-1", "$id", "aaa")
		r.wantReady(r.check(set), "node $id-peer, which is NotReady or gone")
	}
}

func TestADaemonSetThatIsNotForThisNodeIsReady(t *testing.T) {
	r := newRig(t)
	r.kubelet("$id", "boot-1", "False")
	r.patch(node("$id"), "", `{metadata: {labels: {disks: "2"}},
  spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}, {key: witness, effect: NoSchedule}]}}`)
	const tolerant = `tolerations: [{key: witness, operator: Exists}], `
	affinity := func(expression string) string {
		return tolerant + `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [` + expression + `]}]}}}, `
	}
	for placement, wantsPod := range map[string]bool{
		"":                                       false,
		tolerant:                                 true,
		tolerant + `nodeSelector: {gpu: ""}, `:   false,
		tolerant + `nodeSelector: {disks: "2"},`: true,
		affinity(`{key: disks, operator: Gt, values: ["1"]}`):    true,
		affinity(`{key: disks, operator: NotIn, values: ["2"]}`): false,
		affinity(`{key: gpu, operator: DoesNotExist}`):           true,
	} {
		set := r.apply(strings.Replace(daemonSet, "containers:", placement+" containers:", 1))
		r.status(daemonSet, `{observedGeneration: 100}`)
		if status := r.check(set); status.Ready == wantsPod {
			t.Errorf("with %s: got %+v", placement, status)
		}
	}
}

func TestClaimsAndSkippedReadiness(t *testing.T) {
	r := newRig(t)
	skipped := strings.Replace(deployment, "name: web,",
		`name: web, annotations: {keelson.dev/skip-readiness: "true"},`, 1)
	set := r.apply(claim, skipped)
	r.wantWaiting(r.check(set), "there is no StorageClass $id")
	r.put(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $id},
    provisioner: test, volumeBindingMode: WaitForFirstConsumer}`)
	r.wantReady(r.check(set))
	r.patch(claim, "", `{metadata: {annotations: {volume.kubernetes.io/selected-node: a}}}`)
	r.wantWaiting(r.check(set), "to be bound")
	r.status(claim, `{phase: Bound}`)
	r.wantReady(r.check(set))
}

func TestConditionsAndPaths(t *testing.T) {
	r := newRig(t)
	ref := r.ref(widget("a"))
	available := sdk.Condition{Object: ref, Type: "Available"}
	deployed := sdk.Condition{Object: ref, JSONPath: "{.status.phase}", Value: "Deployed"}
	r.wantWaiting(r.condition(available), "the API to serve Widget")
	r.apply(widgetCRD, widget("a"))
	r.wantWaiting(r.condition(sdk.Condition{Object: r.ref(widget("b"))}), "Widget $id/b to exist")
	r.wantWaiting(r.condition(sdk.Condition{Object: ref, JSONPath: "{.status.list[3]}"}), "to be set")
	r.patch(widget("a"), "",
		`{status: {phase: Deploying, conditions: [{type: Available, status: "False", message: no disk}]}}`)
	r.wantWaiting(r.condition(available), "Widget $id/a to be Available (no disk)")
	r.wantWaiting(r.condition(deployed), `"Deployed", not "Deploying"`)
	r.patch(widget("a"), "",
		`{status: {observedGeneration: 1, phase: Deployed, conditions: [{type: Available, status: "True"}]}}`)
	r.wantWaiting(r.condition(deployed), "its latest change")
	r.patch(widget("a"), "", `{status: {observedGeneration: 100}}`)
	r.wantReady(sdk.All(r.condition(available), r.condition(deployed)))
	for _, path := range []string{".status.phase", "{.status["} {
		_, err := r.admin.Check(r.ctx(), sdk.Condition{Object: ref, JSONPath: path})
		r.wantError(err, sdk.ErrPermanent, "JSONPath")
	}
}

func TestAPendingClaimSaysThatItHasNoStorageClass(t *testing.T) {
	r := newRig(t)
	classless := strings.Replace(claim, "storageClassName: $id, ", "", 1)
	const cause = "it names no storage class, and there is no default one"
	r.wantWaiting(r.check(r.apply(classless)), "PersistentVolumeClaim $id/data to be bound", cause)

	user := strings.Replace(pod("web", ""), "containers",
		"volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers", 1)
	set := r.apply(user)
	r.status(user, `{conditions: [{type: PodScheduled, status: "False",
  message: pod has unbound immediate PersistentVolumeClaims}]}`)
	r.wantWaiting(r.check(set), "until PersistentVolumeClaim $id/data is bound", cause)
}

func TestABarePodThatItsNodeStoppedIsRecreated(t *testing.T) {
	r := newRig(t)
	for i, c := range []struct {
		policy, status string
		again          bool
	}{
		{"Never", `{phase: Failed, reason: Evicted, message: low on ephemeral-storage}`, true},
		{"OnFailure", `{phase: Succeeded, conditions: [{type: DisruptionTarget, status: "True"}]}`, true},
		{"Always", `{phase: Succeeded}`, true},
		{"Never", `{phase: Failed, reason: OutOfmemory}`, true},
		{"Never", `{phase: Succeeded}`, false},
		{"Never", `{phase: Failed}`, false},
		{"OnFailure", `{phase: Failed, reason: DeadlineExceeded}`, false},
	} {
		bare := strings.Replace(pod(fmt.Sprint("p", i), ""), "containers", "restartPolicy: "+c.policy+", containers", 1)
		set := r.apply(bare)
		uid := r.live(bare).String("metadata", "uid")
		r.status(bare, c.status)
		status := r.check(set)
		r.apply(bare)
		if again := r.live(bare).String("metadata", "uid") != uid; again != c.again || status.Drifted != c.again {
			t.Errorf("%s with %s: made again is %t, after %+v", c.policy, c.status, again, status)
		}
	}
}

func TestABarePodIsRecreatedForNewSettings(t *testing.T) {
	r := newRig(t)
	uidWith := func(annotations string) string {
		r.apply(strings.Replace(pod("p", ""), "labels", "annotations: {"+annotations+"}, labels", 1))
		return r.live(pod("p", "")).String("metadata", "uid")
	}
	first := uidWith("keelson.dev/restart: a")
	if uidWith("keelson.dev/restart: a, note: b") != first || uidWith("keelson.dev/restart: b") == first {
		t.Error("the pod was not made again just when its digest changed")
	}
}
