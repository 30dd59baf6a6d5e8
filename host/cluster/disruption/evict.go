package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// evictionPeriod paces evictions, since no watch tells when a budget would allow one.
const evictionPeriod = time.Second

// evict returns once the pods that can move have gone. With no other node to
// take them it asks once, and does not wait.
func (a *attempt) evict(ctx context.Context) error {
	refuge := slices.ContainsFunc(a.members, func(m sdk.Member) bool { return m.Name != a.self.Name && m.Role != sdk.Witness })
	if !refuge && a.Action != sdk.Drain {
		return nil
	}
	deadline, said := time.Now().Add(a.Timeout), ""
	for {
		blocker, err := a.evictOnce(ctx)
		if errors.Is(err, sdk.ErrPermanent) {
			return err
		} else if err != nil {
			blocker = "the API to list the pods: " + err.Error()
		}
		switch {
		case blocker == "":
			return nil
		case !refuge:
			say(ctx, "with no other node to take its pods, not waiting for %s", blocker)
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("gave up after %s of waiting for %s", a.Timeout, blocker)
		case blocker != said:
			say(ctx, "waiting for %s", blocker)
			said = blocker
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("interrupted while waiting for %s", blocker)
		case <-time.After(evictionPeriod):
		}
	}
}

// evictOnce returns what is left to wait for, a refusal by preference.
func (a *attempt) evictOnce(ctx context.Context) (blocker string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*stepTimeout)
	defer cancel()
	pods, err := a.movablePods(ctx)
	if err != nil || len(pods) == 0 {
		return "", err
	}
	for _, pod := range pods {
		if pod.Get("metadata", "deletionTimestamp") != nil {
			continue
		}
		ref := pod.Ref()
		err := a.Kube.Evict(ctx, ref.Namespace, ref.Name)
		if err != nil && a.Force {
			err = a.Kube.Delete(ctx, ref, sdk.DeleteOptions{UID: pod.String("metadata", "uid")})
		}
		if err != nil && !errors.Is(err, sdk.ErrNotFound) && blocker == "" {
			blocker = fmt.Sprintf("%s, which cannot be evicted%s", ref, whyNot(err))
		}
	}
	if blocker == "" {
		blocker = addon.Enumerate(refs(pods)) + " to stop"
	}
	return blocker, nil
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
		switch controller, evictable := addon.Evictable(pod); {
		case !evictable:
		case controller != "":
			movable = append(movable, pod)
		case a.Action == sdk.Drain:
			bare = append(bare, pod)
		}
	}
	if len(bare) > 0 && !a.AllowStop && !a.Force {
		return nil, sdk.Permanent(fmt.Errorf("no controller would make %s again: delete that, or add --allow-stop", addon.Enumerate(refs(bare))))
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
