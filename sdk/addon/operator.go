package addon

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Condition waits for an entry of status.conditions to have the wanted status, and quotes the controller's
// reason. A change of the reason does not count as progress, since it may contain a time.
func Condition(object sdk.Object, conditionType, want string) sdk.Status {
	condition := object.Condition(conditionType)
	if condition.String("status") == want {
		return sdk.Ready()
	}
	goal := fmt.Sprintf("%s to have %s=%s", object.Ref(), conditionType, want)
	return sdk.Waiting("%s%s", goal, Because(condition)).WithProgress(goal)
}

// Because returns a condition's message or reason as " (text)", to append to a message, or "" if it has
// neither.
func Because(condition sdk.Object) string {
	reason := strings.Fields(cmp.Or(condition.String("message"), condition.String("reason")))
	if len(reason) == 0 {
		return ""
	}
	return " (" + strings.Join(reason, " ") + ")"
}

// Deployed checks an operator's resource by its phase and all three of its
// conditions, because the phase stays "Deployed" through failures.
func Deployed(resource sdk.Object) sdk.Status {
	phase := sdk.Ready()
	if now := resource.String("status", "phase"); now != "Deployed" {
		phase = sdk.Waiting("%s to be deployed (its phase is %q)", resource.Ref(), now)
	}
	return sdk.All(phase, Condition(resource, "Degraded", "False"), Condition(resource, "Available", "True"),
		Condition(resource, "Progressing", "False"))
}

// Reports waits until each of the given fields of a resource's status names this release. Right after a new
// operator is applied, the status that the old one wrote still looks healthy. Any release is accepted on a
// node that [sdk.Differs].
func (r *Release) Reports(
	ctx context.Context, host *sdk.Host, resource sdk.Object, fields ...string,
) (sdk.Status, error) {
	if differs, err := sdk.Differs(ctx, host.Facts); differs || err != nil {
		return sdk.Ready(), err
	}
	var statuses []sdk.Status
	for _, field := range fields {
		reported := resource.String("status", field)
		if version, _ := ParseVersion(reported); version != r.Version { // an unparsable version is a mismatch
			statuses = append(statuses,
				sdk.Waiting("%s to reach %s (its %s is %q)", resource.Ref(), r.Version.Tag(), field, reported))
		}
	}
	return sdk.All(statuses...), nil
}
