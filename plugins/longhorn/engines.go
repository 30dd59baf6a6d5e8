package longhorn

import (
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// defaultEngineImage returns the EngineImage that new volumes use, or nil.
func defaultEngineImage(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
	image, err := setting(ctx, host, "default-engine-image")
	if err != nil {
		return nil, err
	}
	engines, err := host.Kube.List(ctx, all("EngineImage"))
	if at := slices.IndexFunc(engines, func(e sdk.Object) bool { return e.String("spec", "image") == image }); at >= 0 {
		return engines[at], nil
	}
	return nil, err
}

func checkEngineImage(ctx context.Context, host *sdk.Host, self string) (sdk.Status, error) {
	engine, err := defaultEngineImage(ctx, host)
	// Its state covers all nodes, so only the map tells of this one.
	if !engine.Bool("status", "nodeDeploymentMap", self) {
		return sdk.Waiting("Longhorn's engine image to be deployed on node %s", self).
			WithProgress("engine image " + engine.Ref().Name + " " + engine.String("status", "state")), err
	}
	return host.Kube.Check(ctx, sdk.Condition{Object: engineSetRef(engine)})
}

func engineSetRef(engine sdk.Object) sdk.Ref {
	return sdk.DaemonSetReady(namespace, "engine-image-"+engine.Ref().Name).Object
}

// engineWatch notices engine image pods that run and yet do not count as
// deployed. It keeps its own time, since the pods' timestamps may be from 1970.
type engineWatch struct {
	timeout time.Duration
	// since is when each such pod was first seen, by its UID.
	since map[string]time.Time
}

func (w *engineWatch) forget() { w.since = nil }

// recheck returns how soon another pod may be due, or zero. A minute or less keeps this process, and so the times.
func (w *engineWatch) recheck() time.Duration {
	if len(w.since) == 0 {
		return 0
	}
	return min(max(time.Second, w.timeout/4), time.Minute)
}

func (w *engineWatch) repairs(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
	engine, pods, err := undeployedEnginePods(ctx, host)
	if err != nil {
		return nil, err
	}
	var repairs []addonkit.Repair
	since := map[string]time.Time{}
	for _, pod := range pods {
		uid := pod.String("metadata", "uid")
		if since[uid] = w.since[uid]; since[uid].IsZero() {
			since[uid] = time.Now()
		} else if time.Since(since[uid]) >= w.timeout {
			repairs = append(repairs, addonkit.Repair{
				Problem: fmt.Sprintf("Longhorn's engine image pod is stuck on node %s", pod.String("spec", "nodeName")),
				Fix:     func(ctx context.Context) error { return recycle(ctx, host, engine, pod) },
			})
		}
	}
	w.since = since
	return repairs, nil
}

// undeployedEnginePods leaves out a pod that is still pulling, and one on a node that is off.
func undeployedEnginePods(ctx context.Context, host *sdk.Host) (engine sdk.Object, _ []sdk.Object, _ error) {
	engine, err := defaultEngineImage(ctx, host)
	if engine == nil {
		return nil, nil, err
	}
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return nil, nil, err
	}
	pods, err := host.Kube.List(ctx, sdk.Query{
		APIVersion: "v1", Kind: "Pod", Namespace: namespace, Labels: "longhorn.io/engine-image=" + engine.Ref().Name,
	})
	return engine, slices.DeleteFunc(pods, func(pod sdk.Object) bool {
		node := pod.String("spec", "nodeName")
		up := slices.ContainsFunc(members, func(m sdk.Member) bool { return m.Name == node && m.Ready })
		return !up || !hasRunningContainer(pod) || addonkit.Deleting(pod) || engine.Bool("status", "nodeDeploymentMap", node)
	}), err
}

// hasRunningContainer does not trust the pod's phase, which stays Running all through its node's next boot.
func hasRunningContainer(pod sdk.Object) bool {
	return slices.ContainsFunc(pod.Objects("status", "containerStatuses"), func(c sdk.Object) bool {
		return c.Get("state", "running") != nil
	})
}

// recycle replaces the pod. If that is ready, it is the manager that keeps the
// map which is stuck, so its pod goes too; volumes do not depend on it for I/O.
func recycle(ctx context.Context, host *sdk.Host, engine, pod sdk.Object) error {
	toDelete := []sdk.Ref{pod.Ref()}
	if owner := engine.String("status", "ownerID"); owner != "" && addon.Condition(pod, "Ready", "True").Ready {
		managers, err := addon.Refs(ctx, host, sdk.Query{
			APIVersion: "v1", Kind: "Pod", Namespace: namespace, Labels: "app=" + managerRef().Name,
			Fields: "spec.nodeName=" + owner,
		})
		if err != nil {
			return err
		}
		toDelete = append(toDelete, managers...)
	}
	_, err := addon.Delete(ctx, host, toDelete)
	return err
}
