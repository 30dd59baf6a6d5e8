package wire

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"
	kubejson "sigs.k8s.io/json"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// DecodeObject reads a JSON object as kubectl does: integers become int64, and other numbers float64.
func DecodeObject(data []byte) (sdk.Object, error) {
	var object map[string]any
	if err := kubejson.UnmarshalCaseSensitivePreserveInts(data, &object); err != nil {
		return nil, fmt.Errorf("read a JSON object: %w", err)
	}
	if object == nil {
		return nil, errors.New("read a JSON object: it is null")
	}
	return object, nil
}

func encodeObject(object sdk.Object) ([]byte, error) {
	if object == nil {
		return nil, errors.New("an object is nil")
	}
	data, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("write %s as JSON: %w", object.Ref(), err)
	}
	return data, nil
}

// each converts a slice. An empty one becomes nil.
func each[A, B any](from []A, convert func(A) B) []B {
	var to []B
	for _, element := range from {
		to = append(to, convert(element))
	}
	return to
}

// tryEach is each for a conversion that can fail.
func tryEach[A, B any](from []A, convert func(A) (B, error)) ([]B, error) {
	var to []B
	for _, element := range from {
		converted, err := convert(element)
		if err != nil {
			return nil, err
		}
		to = append(to, converted)
	}
	return to, nil
}

func encodeStatus(s sdk.Status) *pb.Status {
	return &pb.Status{
		Ready: s.Ready, Message: text(s.Message), Drifted: s.Drifted, Progress: text(s.Progress),
		Warnings: each(s.Warnings, text), Outputs: s.Outputs, RecheckIn: durationpb.New(s.RecheckIn),
	}
}

func decodeStatus(s *pb.Status) sdk.Status {
	return sdk.Status{
		Ready: s.GetReady(), Message: s.GetMessage(), Drifted: s.GetDrifted(), Progress: s.GetProgress(),
		Warnings: s.GetWarnings(), Outputs: s.GetOutputs(), RecheckIn: s.GetRecheckIn().AsDuration(),
	}
}

func encodeRef(r sdk.Ref) *pb.Ref {
	return &pb.Ref{ApiVersion: r.APIVersion, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

func decodeRef(r *pb.Ref) sdk.Ref {
	return sdk.Ref{APIVersion: r.GetApiVersion(), Kind: r.GetKind(), Namespace: r.GetNamespace(), Name: r.GetName()}
}

func encodeCondition(c sdk.Condition) *pb.Condition {
	return &pb.Condition{Object: encodeRef(c.Object), Type: c.Type, JsonPath: c.JSONPath, Value: c.Value}
}

func decodeCondition(c *pb.Condition) sdk.Condition {
	return sdk.Condition{
		Object: decodeRef(c.GetObject()), Type: c.GetType(), JSONPath: c.GetJsonPath(), Value: c.GetValue(),
	}
}
