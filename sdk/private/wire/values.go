package wire

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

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
	return sdk.Condition{Object: decodeRef(c.GetObject()), Type: c.GetType(), JSONPath: c.GetJsonPath(), Value: c.GetValue()}
}
