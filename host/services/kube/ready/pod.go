package ready

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// staleRecheck is how often containerd is asked while it contradicts the API.
const staleRecheck = 2 * time.Second

// pod is a pod and what was found out about it.
type pod struct {
	sdk.Object
	// local is on this node, and nodeDown on another that is NotReady or gone.
	local, nodeDown bool
	serving         bool
	// stale is called ready by the API, but does not run here.
	stale bool
	// problem is why it is stuck, to follow its name. Empty if it only needs time.
	problem string
}

func (p pod) node() string { return p.String("spec", "nodeName") }

func (c *Checker) assess(ctx context.Context, object sdk.Object) (pod, error) {
	p := pod{Object: object, problem: stuck(object)}
	if p.node() == "" {
		if p.problem != "" {
			p.problem = cmp.Or(c.storageProblem(ctx, object), p.problem)
		}
		return p, nil
	}
	self, err := c.self(ctx)
	if err != nil {
		return p, err
	}
	node, err := c.node(ctx, p.node())
	if err != nil {
		return p, err
	}
	p.local = p.node() == self.Name
	claimed := isTrue(object, "Ready") && !Deleting(object)
	switch {
	case !p.local && !isTrue(node, "Ready"):
		p.nodeDown, p.problem = true, "is on node "+p.node()+", which is NotReady or gone"
	case !p.local:
		p.serving = claimed
	case !reportedInThisBoot(node, self):
		p.problem = "has not been reported by the kubelet since this node booted"
	case claimed:
		p.serving, err = c.reallyRuns(ctx, object)
		if p.stale = !p.serving; p.stale {
			p.problem = "is Ready in the API, but its containers are not running yet"
		}
	}
	return p, err
}

func (c *Checker) reallyRuns(ctx context.Context, object sdk.Object) (bool, error) {
	running, err := c.runningIn(ctx, object.Ref().Namespace)
	if err != nil {
		return false, err
	}
	containers := object.Objects("status", "containerStatuses")
	for _, sidecar := range object.Objects("status", "initContainerStatuses") {
		if sidecar.Get("state", "running") != nil {
			containers = append(containers, sidecar)
		}
	}
	return len(containers) > 0 && !slices.ContainsFunc(containers, func(container sdk.Object) bool {
		_, id, _ := strings.Cut(container.String("containerID"), "://")
		return !running[id]
	}), nil
}

func containersOf(object sdk.Object) []sdk.Object {
	return slices.Concat(object.Objects("status", "initContainerStatuses"), object.Objects("status", "containerStatuses"))
}

func stuck(object sdk.Object) string {
	if scheduled := object.Condition("PodScheduled"); scheduled.String("status") == "False" {
		return "cannot be scheduled: " + cmp.Or(scheduled.String("message"), scheduled.String("reason"))
	}
	for _, container := range containersOf(object) {
		name, waiting := container.String("name"), container.Object("state", "waiting")
		switch reason := waiting.String("reason"); reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RegistryUnavailable":
			return "cannot pull image " + container.String("image")
		case "CrashLoopBackOff":
			last := container.Object("lastState", "terminated")
			return fmt.Sprintf("is in a crash loop: container %s ended with %s, exit code %d",
				name, cmp.Or(last.String("reason"), "Error"), last.Int("exitCode"))
		default:
			return fmt.Sprintf("cannot start container %s: %s", name, cmp.Or(waiting.String("message"), reason))
		}
	}
	return ""
}

// stage says how far the pod has come, in words that a crash loop does not change.
func (p pod) stage() string {
	switch {
	case p.serving:
		return "serving"
	case p.node() == "":
		return "unscheduled"
	}
	created := 0
	for _, container := range containersOf(p.Object) {
		if container.String("containerID") != "" {
			created++
		}
	}
	return fmt.Sprintf("%d created", created)
}

func finished(object sdk.Object) bool {
	phase := object.String("status", "phase")
	return phase == "Succeeded" || phase == "Failed"
}

// Interrupted reports whether an object is a Pod that its node has ended or turned away,
// as for a full disk or a shutdown. Its exit code then says nothing about its work.
func Interrupted(object sdk.Object) bool {
	reason := object.String("status", "reason")
	return object.String("apiVersion") == "v1" && object.String("kind") == "Pod" && finished(object) &&
		reason != "DeadlineExceeded" &&
		(reason != "" || isTrue(object, "DisruptionTarget") || object.String("spec", "restartPolicy") == "Always")
}

// Interruption says what happened to an [Interrupted] pod.
func Interruption(pod sdk.Object) string {
	return "was stopped by its node" + cmp.Or(because(pod.Object("status")), because(pod.Condition("DisruptionTarget")))
}

func (c *Checker) barePod(ctx context.Context, object sdk.Object) (sdk.Status, error) {
	if Interrupted(object) {
		return sdk.Waiting("%s to be recreated: it %s", object.Ref(), Interruption(object)), nil
	}
	switch object.String("status", "phase") {
	case "Succeeded":
		return sdk.Ready(), nil
	case "Failed":
		return sdk.Waiting("%s to succeed: it has failed%s; delete it to run it again",
			object.Ref(), because(object.Object("status"))), nil
	}
	p, err := c.assess(ctx, object)
	if err != nil {
		return sdk.Status{}, err
	}
	if p.serving {
		return sdk.Ready(), nil
	}
	return pods{p}.waiting(object, "be ready"), nil
}
