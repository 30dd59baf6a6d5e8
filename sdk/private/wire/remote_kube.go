package wire

import (
	"context"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

type remoteKube struct{ host pb.HostServiceClient }

func (k remoteKube) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	r, err := k.host.KubeGet(ctx, &pb.KubeGetRequest{Ref: encodeRef(ref)})
	if err != nil {
		return nil, err
	}
	return DecodeObject(r.GetObject())
}

func (k remoteKube) List(ctx context.Context, q sdk.Query) ([]sdk.Object, error) {
	r, err := k.host.KubeList(ctx, &pb.KubeListRequest{
		ApiVersion: q.APIVersion, Kind: q.Kind, Namespace: q.Namespace, Labels: q.Labels, Fields: q.Fields,
	})
	if err != nil {
		return nil, err
	}
	return tryEach(r.GetObjects(), DecodeObject)
}

func (k remoteKube) Check(ctx context.Context, condition sdk.Condition) (sdk.Status, error) {
	r, err := k.host.KubeCheck(ctx, &pb.KubeCheckRequest{Condition: encodeCondition(condition)})
	return decodeStatus(r.GetStatus()), err
}

func (k remoteKube) Apply(ctx context.Context, objects ...sdk.Object) error {
	encoded, err := tryEach(objects, encodeObject)
	if err != nil {
		return err
	}
	return errorOf(k.host.KubeApply(ctx, &pb.KubeApplyRequest{Objects: encoded}))
}

func (k remoteKube) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	r, err := k.host.KubePatch(ctx, &pb.KubePatchRequest{
		Ref: encodeRef(ref), Type: string(patch.Type), Body: patch.Body, Subresource: patch.Subresource,
	})
	if err != nil {
		return nil, err
	}
	return DecodeObject(r.GetObject())
}

func (k remoteKube) Delete(ctx context.Context, ref sdk.Ref, options sdk.DeleteOptions) error {
	return errorOf(k.host.KubeDelete(ctx, &pb.KubeDeleteRequest{
		Ref: encodeRef(ref), Uid: options.UID, ResourceVersion: options.ResourceVersion,
	}))
}

func (k remoteKube) Evict(ctx context.Context, namespace, pod string) error {
	return errorOf(k.host.KubeEvict(ctx, &pb.KubeEvictRequest{Namespace: namespace, Pod: pod}))
}

func (k remoteKube) Do(ctx context.Context, request sdk.Request) ([]byte, error) {
	r, err := k.host.KubeDo(ctx, &pb.KubeDoRequest{Method: request.Method, Path: request.Path, Body: request.Body})
	return r.GetBody(), err
}
