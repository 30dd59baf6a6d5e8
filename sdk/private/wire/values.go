package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// DecodeObject reads a JSON object and keeps its integers exact, as int64.
func DecodeObject(data []byte) (sdk.Object, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil {
		return nil, fmt.Errorf("read a JSON object: %w", err)
	}
	if object == nil {
		return nil, errors.New("read a JSON object: it is null")
	}
	convertNumbers(object)
	return object, nil
}

func convertNumbers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, element := range value {
			value[key] = convertNumbers(element)
		}
	case []any:
		for i, element := range value {
			value[i] = convertNumbers(element)
		}
	case json.Number:
		if integer, err := value.Int64(); err == nil {
			return integer
		}
		// An integer beyond int64 stays a json.Number, which loses no digit.
		if float, err := value.Float64(); err == nil && strings.ContainsAny(value.String(), ".eE") {
			return float
		}
	}
	return value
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
