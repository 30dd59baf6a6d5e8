package ready

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// Condition says whether a condition is met.
func (c *Checker) Condition(ctx context.Context, condition sdk.Condition) (sdk.Status, error) {
	path, err := parsePath(condition.JSONPath)
	if err != nil {
		return sdk.Status{}, sdk.Permanent(
			fmt.Errorf("wait for %s: JSONPath %q: %w", condition.Object, condition.JSONPath, err))
	}
	object, err := c.hub.Get(ctx, condition.Object)
	switch {
	case errors.Is(err, api.ErrUnknownKind):
		return AwaitKind(condition.Object), nil
	case errors.Is(err, sdk.ErrNotFound):
		return sdk.Waiting("%s to exist", condition.Object), nil
	case err != nil:
		return sdk.Status{}, err
	case condition.Type == "" && path == nil:
		return c.Object(ctx, object)
	case outdated(object):
		return awaitController(object), nil
	}
	status, err := c.thisBoot(ctx, object)
	if err != nil || !status.Ready {
		return status, err
	}
	if condition.Type != "" {
		return hasCondition(object, condition.Type, cmp.Or(condition.Value, "True")), nil
	}
	return hasValue(object, path, condition), nil
}

func parsePath(text string) (*jsonpath.JSONPath, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "{") {
		// Without braces it would be literal text, and always match.
		return nil, errors.New(`it needs braces, as in "{.status.phase}"`)
	}
	path := jsonpath.New("").AllowMissingKeys(true)
	return path, path.Parse(text)
}

func hasCondition(object sdk.Object, conditionType, want string) sdk.Status {
	found := object.Condition(conditionType)
	if behind(found, object) && object.Ref().APIVersion != "v1" {
		return awaitController(object)
	}
	if strings.EqualFold(found.String("status"), want) {
		return sdk.Ready()
	}
	goal := "be " + conditionType
	if want != "True" {
		goal = "have " + conditionType + "=" + want
	}
	// A message may contain a clock or a count of attempts; a reason does not.
	return sdk.Waiting("%s to %s%s", object.Ref(), goal, because(found)).
		WithProgress(fmt.Sprintf("%s %s=%s %s", object.Ref(), conditionType, found.String("status"), found.String("reason")))
}

func hasValue(object sdk.Object, path *jsonpath.JSONPath, condition sdk.Condition) sdk.Status {
	var text strings.Builder
	if path.Execute(&text, map[string]any(object)) != nil {
		text.Reset() // an index beyond a list that is still short
	}
	found, ref := text.String(), object.Ref()
	if found == "<nil>" || found == "null" {
		found = ""
	}
	switch {
	case found != "" && (condition.Value == "" || found == condition.Value):
		return sdk.Ready()
	case condition.Value == "":
		return sdk.Waiting("%s of %s to be set", condition.JSONPath, ref)
	case api.IsSecret(ref):
		return sdk.Waiting("%s of %s to have the expected value", condition.JSONPath, ref)
	}
	return sdk.Waiting("%s of %s to be %q, not %q", condition.JSONPath, ref, condition.Value, found)
}
