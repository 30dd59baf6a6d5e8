package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Lookup reads an object, which is nil if it is not there.
func Lookup(ctx context.Context, host *sdk.Host, ref sdk.Ref) (sdk.Object, error) {
	object, err := host.Kube.Get(ctx, ref)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, nil
	}
	return object, err
}

// ClusterSize counts the nodes that carry workloads, and is at least 1.
func ClusterSize(ctx context.Context, host *sdk.Host) (int, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return 0, fmt.Errorf("count the cluster's nodes: %w", err)
	}
	return max(1, members.Size()), nil
}

// AbsentPeer names a node that carries workloads and is down, or none. Operators
// count its pods against their conditions, although this node works.
func AbsentPeer(ctx context.Context, host *sdk.Host) (string, error) {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return "", err
	}
	members, err := host.Facts.Cluster(ctx)
	for _, member := range members {
		if !member.Ready && member.Role != sdk.Witness && member.Name != self.Name {
			return member.Name, nil
		}
	}
	return "", err
}

// Condition waits for an entry of status.conditions to have a value, and gives
// the controller's reason. The reason is no progress: it may hold a clock.
func Condition(object sdk.Object, conditionType, want string) sdk.Status {
	condition := object.Condition(conditionType)
	if condition.String("status") == want {
		return sdk.Ready()
	}
	goal := fmt.Sprintf("%s to have %s=%s", object.Ref(), conditionType, want)
	return sdk.Waiting("%s%s", goal, Because(condition)).WithProgress(goal)
}

// Because returns a condition's explanation in brackets, or nothing.
func Because(condition sdk.Object) string {
	reason := strings.Fields(cmp.Or(condition.String("message"), condition.String("reason")))
	if len(reason) == 0 {
		return ""
	}
	return " (" + strings.Join(reason, " ") + ")"
}

// Deployed judges an operator's resource by its phase and all three of its
// conditions, because the phase stays "Deployed" through failures.
func Deployed(resource sdk.Object) sdk.Status {
	phase := sdk.Ready()
	if now := resource.String("status", "phase"); now != "Deployed" {
		phase = sdk.Waiting("%s to be deployed (its phase is %q)", resource.Ref(), now)
	}
	return sdk.All(phase, Condition(resource, "Degraded", "False"), Condition(resource, "Available", "True"), Condition(resource, "Progressing", "False"))
}

// Reports waits for each of some fields of a resource's status to name this
// release. Right after a new operator is applied, the old one's status looks perfect.
// Any release will do on a node that [sdk.Differs].
func (r *Release) Reports(ctx context.Context, host *sdk.Host, resource sdk.Object, fields ...string) (sdk.Status, error) {
	if differs, err := sdk.Differs(ctx, host.Facts); differs || err != nil {
		return sdk.Ready(), err
	}
	var statuses []sdk.Status
	for _, field := range fields {
		reported := resource.String("status", field)
		if version, _ := ParseVersion(reported); version != r.Version { // what is no version is not ours
			statuses = append(statuses, sdk.Waiting("%s to reach %s (its %s is %q)", resource.Ref(), r.Version.Tag(), field, reported))
		}
	}
	return sdk.All(statuses...), nil
}

// GateOperator is [Release.Gate] for an operator. It also refuses to leap over
// the version in a field of the resource's status, as after an unfinished upgrade.
func (r *Release) GateOperator(ctx context.Context, host *sdk.Host, operator, resource sdk.Ref, field ...string) (observed Version, _ error) {
	live, err := Lookup(ctx, host, resource)
	if err != nil {
		return Version{}, fmt.Errorf("find the installed version: %w", err)
	}
	observed, _ = ParseVersion(live.String(field...)) // there is none before the first install ends
	return observed, cmp.Or(r.Gate(ctx, host, operator), r.MayFollow(observed))
}
