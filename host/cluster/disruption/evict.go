package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/retry"
)

// evictionPeriod paces evictions, since no watch tells when a budget would allow one.
const evictionPeriod = time.Second

// evict returns once the pods that can move have gone. With no other node to
// take them it asks once, and does not wait.
func (a *attempt) evict(ctx context.Context) error {
	elsewhere := slices.ContainsFunc(a.members, a.couldTakePods)
	if !elsewhere && a.Action != sdk.Drain {
		return nil
	}
	deadline, said := time.Now().Add(a.Timeout), ""
	overdue := false
	for {
		blocker, stopped, err := a.evictOnce(ctx, overdue)
		if stopped {
			deadline = time.Now().Add(a.Timeout) // a pod gets its time to end
		}
		if errors.Is(err, sdk.ErrPermanent) {
			return err
		} else if err != nil {
			blocker = "the API to list the pods: " + err.Error()
		}
		switch {
		case blocker == "":
			return nil
		case !elsewhere:
			say(ctx, "with no other node to take its pods, not waiting for %s", blocker)
			return err
		case time.Now().After(deadline) && (a.AllowStop || a.Action == sdk.Upgrade) && !overdue:
			overdue = true
			continue
		case time.Now().After(deadline):
			return fmt.Errorf("gave up after %s of waiting for %s", a.Timeout, blocker)
		case blocker != said:
			say(ctx, "waiting for %s", blocker)
			said = blocker
		}
		if retry.Sleep(ctx, evictionPeriod) != nil {
			return fmt.Errorf("interrupted while waiting for %s", blocker)
		}
	}
}

func (a *attempt) couldTakePods(m sdk.Member) bool {
	return m.Name != a.self.Name && roles.Of(m.Role).TakesPods
}

// evictOnce returns what is left to wait for, a refusal by preference, and
// whether it stopped a pod that would not move.
func (a *attempt) evictOnce(ctx context.Context, overdue bool) (blocker string, stopped bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*stepTimeout)
	defer cancel()
	pods, err := a.movablePods(ctx)
	if err != nil || len(pods) == 0 {
		return "", false, err
	}
	mayStop := a.AllowStop && (overdue || a.noPeerInService(ctx))
	// An upgrade may be what fixes a broken pod, so in the end it leaves one in place.
	leavesBroken, left := overdue && a.Action == sdk.Upgrade, 0
	for _, pod := range pods {
		if pod.Get("metadata", "deletionTimestamp") != nil {
			if leavesBroken && ended(pod) {
				left++
			}
			continue
		}
		ref := pod.Ref()
		err := a.Kube.Evict(ctx, ref.Namespace, ref.Name)
		if leavesBroken && unready(pod) && api.Budget(err) != "" {
			left++
			continue
		}
		if stop := mayStop && awaitsMigration(pod, err); stop || (err != nil && a.Force) {
			err = a.Kube.Delete(ctx, ref, sdk.DeleteOptions{UID: pod.String("metadata", "uid")})
			if stop && err == nil {
				say(ctx, "stopping %s, which cannot move", ref)
				stopped = true
			}
		}
		if err != nil && !errors.Is(err, sdk.ErrNotFound) && blocker == "" {
			blocker = fmt.Sprintf("%s, which cannot be evicted%s", ref, whyNot(err))
		}
	}
	if blocker == "" && left < len(pods) {
		blocker = kubeobject.Enumerate(refs(pods)) + " to stop"
	}
	return blocker, stopped, nil
}

// awaitsMigration says whether a webhook refused an eviction, as one does for a
// workload that it would rather move. A budget's refusal protects others, and
// is respected. A pod's helper, such as for a disk, goes after that pod.
func awaitsMigration(pod sdk.Object, refusal error) bool {
	controller, _ := kubeobject.Evictable(pod)
	return errors.Is(refusal, sdk.ErrPermanent) && controller != "Pod"
}

// noPeerInService is false if that is unknown.
func (a *attempt) noPeerInService(ctx context.Context) bool {
	nodes, err := a.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	return err == nil && !slices.ContainsFunc(a.members, func(m sdk.Member) bool {
		cordoned := addon.Find(nodes, "Node", m.Name).Bool("spec", "unschedulable")
		return a.couldTakePods(m) && m.Ready && !cordoned
	})
}

func whyNot(err error) string {
	if budget := api.Budget(err); budget != "" {
		return ": " + budget
	}
	return ": " + strings.Join(strings.Fields(err.Error()), " ")
}

// movablePods leaves out what belongs to the node. A pod that no controller
// would make again is lost by an eviction, but comes back from a reboot.
func (a *attempt) movablePods(ctx context.Context) ([]sdk.Object, error) {
	pods, err := a.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Pod", Fields: "spec.nodeName=" + a.self.Name})
	var movable, bare []sdk.Object
	for _, pod := range pods {
		switch controller, evictable := kubeobject.Evictable(pod); {
		case !evictable, pod.Get("metadata", "annotations", sdk.StaysOnNode) != nil:
		case controller != "":
			movable = append(movable, pod)
		case a.Action == sdk.Drain:
			bare = append(bare, pod)
		}
	}
	if len(bare) > 0 && !a.AllowStop && !a.Force {
		const refusal = "no controller would make %s again: delete that, or add --allow-stop"
		return nil, sdk.Permanent(fmt.Errorf(refusal, kubeobject.Enumerate(refs(bare))))
	}
	return append(movable, bare...), err
}

func refs(objects []sdk.Object) []sdk.Ref {
	var all []sdk.Ref
	for _, object := range objects {
		all = append(all, object.Ref())
	}
	return all
}
