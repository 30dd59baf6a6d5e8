// Package ready says whether a Kubernetes object works: by the rules of its
// kind, on this node and in this boot.
package ready

import (
	"cmp"
	"context"
	"strings"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Containers lists the containers that really run on this node.
type Containers interface {
	Running(ctx context.Context, namespace string) ([]sdk.Container, error)
}

// Local is what is known of this node without asking the API.
type Local struct {
	Node       func(ctx context.Context) (sdk.NodeFacts, error)
	Containers Containers
}

// Checker serves one check, in one goroutine. It reads each node, and each
// namespace's containers, at most once.
type Checker struct {
	hub     *watch.Hub
	local   Local
	nodes   map[string]sdk.Object
	running map[string]map[string]bool
}

// NewChecker returns a checker that has read nothing yet.
func NewChecker(hub *watch.Hub, local Local) *Checker {
	return &Checker{hub: hub, local: local, nodes: map[string]sdk.Object{}, running: map[string]map[string]bool{}}
}

type rule func(*Checker, context.Context, sdk.Object) (sdk.Status, error)

// ruleFor knows the kinds whose readiness depends on more than the object.
func ruleFor(ref sdk.Ref) rule {
	switch api.Group(ref.APIVersion) + "/" + ref.Kind {
	case "apps/Deployment", "apps/StatefulSet", "apps/ReplicaSet":
		return (*Checker).replicated
	case "apps/DaemonSet":
		return (*Checker).daemonSet
	case "batch/Job":
		return (*Checker).job
	case "/Pod":
		return (*Checker).barePod
	case "/Node":
		return (*Checker).nodeObject
	case "/PersistentVolumeClaim":
		return (*Checker).claim
	case "apiregistration.k8s.io/APIService":
		return (*Checker).apiService
	}
	return nil
}

// SelfContained reports whether an object that was ready stays so until it changes.
func SelfContained(ref sdk.Ref) bool { return ruleFor(ref) == nil }

// Object checks an object, as read from the API, by the rules of its kind.
func (c *Checker) Object(ctx context.Context, object sdk.Object) (sdk.Status, error) {
	ref := object.Ref()
	switch check := ruleFor(ref); {
	case Deleting(object):
		return AwaitDeletion(object), nil
	case outdated(object):
		return awaitController(object), nil
	case check != nil:
		return check(c, ctx, object)
	case api.Group(ref.APIVersion) == "apiextensions.k8s.io":
		return definition(object), nil
	case object.Condition("Ready") != nil:
		return hasCondition(object, "Ready", "True"), nil
	}
	return sdk.Ready(), nil
}

// Deleting reports whether an object's deletion has begun.
func Deleting(object sdk.Object) bool { return object.Get("metadata", "deletionTimestamp") != nil }

// AwaitDeletion waits for an object to go, and names the finalizers that block it.
func AwaitDeletion(object sdk.Object) sdk.Status {
	if finalizers := object.Strings("metadata", "finalizers"); len(finalizers) > 0 {
		return sdk.Waiting("%s to be deleted (blocked by finalizer %s)", object.Ref(), strings.Join(finalizers, ", "))
	}
	return sdk.Waiting("%s to be deleted", object.Ref())
}

// outdated reports whether the status describes an older spec. Only the
// built-in workloads are known always to say which one they saw.
func outdated(object sdk.Object) bool {
	ref := object.Ref()
	if ref.APIVersion == "v1" {
		return false // a pod's generation moves with changes that no kubelet answers
	}
	status := object.Object("status")
	workload := api.Group(ref.APIVersion) == "apps" && ruleFor(ref) != nil
	return behind(status, object) || (workload && status.Get("observedGeneration") == nil)
}

func behind(report, object sdk.Object) bool {
	observed := report.Int("observedGeneration")
	return observed > 0 && observed < object.Int("metadata", "generation")
}

// AwaitKind waits for the API to serve an object's kind.
func AwaitKind(ref sdk.Ref) sdk.Status {
	return sdk.Waiting("the API to serve %s (%s)", ref.Kind, ref.APIVersion)
}

func awaitController(object sdk.Object) sdk.Status {
	return sdk.Waiting("the controller of %s to see its latest change", object.Ref())
}

func isTrue(object sdk.Object, conditionType string) bool {
	return object.Condition(conditionType).String("status") == "True"
}

// because returns a condition's explanation in brackets, or nothing.
func because(condition sdk.Object) string {
	return bracketed(cmp.Or(condition.String("message"), condition.String("reason")))
}

func bracketed(reason string) string {
	if reason == "" {
		return ""
	}
	return " (" + strings.Join(strings.Fields(reason), " ") + ")"
}
