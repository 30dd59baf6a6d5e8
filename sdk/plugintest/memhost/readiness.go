package memhost

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Check says whether a condition is met.
func (k *Kube) Check(ctx context.Context, condition sdk.Condition) (sdk.Status, error) {
	return read(ctx, k.core, "Kube.Check", func() (sdk.Status, error) {
		if path := condition.JSONPath; path != "" && !strings.Contains(path, "{") {
			return sdk.Status{}, sdk.Permanent(fmt.Errorf(`JSONPath %q needs braces, as in "{.status.phase}"`, path))
		}
		object, err := k.get(condition.Object)
		if err != nil {
			return sdk.Waiting("%s to exist", condition.Object), sdk.IgnoreNotFound(err)
		}
		return checkCondition(object, condition)
	})
}

func checkCondition(object sdk.Object, c sdk.Condition) (sdk.Status, error) {
	observed := object.Int("status", "observedGeneration")
	if observed != 0 && observed < object.Int("metadata", "generation") {
		return sdk.Waiting("%s to take up its latest change", c.Object), nil
	}
	switch {
	case c.Type != "":
		if want := cmp.Or(c.Value, "True"); !strings.EqualFold(object.Condition(c.Type).String("status"), want) {
			return sdk.Waiting("%s to have %s=%s", c.Object, c.Type, want), nil
		}
	case c.JSONPath != "":
		have, err := evaluate(object, c.JSONPath)
		if err != nil {
			return sdk.Status{}, sdk.Permanent(err)
		}
		if have == "" || (c.Value != "" && have != c.Value) {
			return sdk.Waiting("%s of %s to be %s", c.JSONPath, c.Object, cmp.Or(c.Value, "set")), nil
		}
	case !readyByKind(object):
		return sdk.Waiting("%s to be ready", c.Object), nil
	}
	return sdk.Ready(), nil
}

// readinessField returns the status field that counts a kind's ready pods, or else
// the condition that says it is ready. Other kinds are ready once they exist.
func readinessField(kind string) (counter, condition string) {
	switch kind {
	case "DaemonSet":
		return "numberReady", ""
	case "Deployment", "StatefulSet", "ReplicaSet":
		return "readyReplicas", ""
	case "Job":
		return "", "Complete"
	case "Pod", "Node":
		return "", "Ready"
	}
	return "", ""
}

func replicas(object sdk.Object) int64 {
	if object.Get("spec", "replicas") == nil {
		return 1
	}
	return object.Int("spec", "replicas")
}

func readyByKind(object sdk.Object) bool {
	counter, condition := readinessField(object.Ref().Kind)
	if counter != "" {
		return object.Int("status", counter) >= replicas(object)
	}
	return condition == "" || object.Condition(condition).String("status") == "True"
}

// MarkReady gives workloads, Jobs, pods and nodes the status of a ready one:
// those named, or with no names all of them.
func (k *Kube) MarkReady(refs ...sdk.Ref) {
	if len(refs) == 0 {
		for _, object := range k.Objects() {
			refs = append(refs, object.Ref())
		}
	}
	for _, ref := range refs {
		counter, condition := readinessField(ref.Kind)
		if condition != "" {
			k.SetCondition(ref, condition, "True")
		}
		if counter != "" {
			k.Edit(ref, func(object sdk.Object) {
				object.Set(object.Int("metadata", "generation"), "status", "observedGeneration")
				object.Set(replicas(object), "status", counter)
			})
		}
	}
}

// SetCondition sets an entry of an object's status.conditions.
func (k *Kube) SetCondition(ref sdk.Ref, conditionType, status string) {
	k.Edit(ref, func(object sdk.Object) {
		others := slices.DeleteFunc(object.Objects("status", "conditions"), func(c sdk.Object) bool {
			return c.String("type") == conditionType
		})
		object.Set(append(others, sdk.Object{"type": conditionType, "status": status}), "status", "conditions")
	})
}
