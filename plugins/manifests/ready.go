package manifests

import (
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// readiness is a [[ready]] table.
type readiness struct {
	manifest.Target
	APIVersion string `toml:"api_version" doc:"The object's apiVersion. It is needed only for an object that is not in the folder."`
	Condition  string `toml:"condition" doc:"The type of a condition that the object must have."`
	JSONPath   string `toml:"jsonpath" doc:"A field to wait for, such as \"{.status.phase}\", in place of a condition."`
	Value      string `toml:"value" doc:"The value that the condition or the field must have."`
}

func (s spec) conditions(objects []sdk.Object) ([]sdk.Condition, error) {
	var conditions []sdk.Condition
	var problems sdk.Problems
	for i, r := range s.Ready {
		at := fmt.Sprintf("ready.%d", i)
		ref, err := r.ref(objects, s.Namespace)
		switch {
		case err != nil:
			problems.Add(at, "%v", err)
		case r.Condition != "" && r.JSONPath != "":
			problems.Add(at+".jsonpath", "set condition or jsonpath, not both; add a second [[ready]] for the other")
		case r.Condition == "" && r.JSONPath == "" && r.Value != "":
			problems.Add(at+".value", "set condition or jsonpath too, to say what must have this value")
		case r.JSONPath != "" && (!strings.HasPrefix(r.JSONPath, "{") || !strings.HasSuffix(r.JSONPath, "}")):
			problems.Add(at+".jsonpath", `must be in braces, such as "{.status.phase}"`)
		}
		conditions = append(conditions, sdk.Condition{Object: ref, Type: r.Condition, JSONPath: r.JSONPath, Value: r.Value})
	}
	return conditions, problems.Err()
}

func (r readiness) ref(objects []sdk.Object, namespace string) (sdk.Ref, error) {
	index, err := r.Find(objects)
	switch {
	case err == nil:
		return objects[index].Ref(), nil
	case !errors.Is(err, sdk.ErrNotFound):
		return sdk.Ref{}, err
	case r.APIVersion == "":
		return sdk.Ref{}, fmt.Errorf("%w (for an object that something else makes, set api_version)", err)
	}
	ref := sdk.Ref{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
	if ref.Namespace == "" && clusterKindsOf(objects).namespaced(ref) {
		ref.Namespace = namespace
	}
	return ref, nil
}
