package wire

import (
	"context"
	"errors"
	"io"
	"net/http"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func (hostService) KubeGet(ctx context.Context, r *pb.KubeGetRequest) (*pb.KubeGetResponse, error) {
	object, err := hostOf(ctx).Kube.Get(ctx, decodeRef(r.GetRef()))
	if err != nil {
		return nil, err
	}
	data, err := encodeObject(object)
	return &pb.KubeGetResponse{Object: data}, err
}

func (hostService) KubeList(ctx context.Context, r *pb.KubeListRequest) (*pb.KubeListResponse, error) {
	objects, err := hostOf(ctx).Kube.List(ctx, sdk.Query{
		APIVersion: r.GetApiVersion(), Kind: r.GetKind(),
		Namespace: r.GetNamespace(), Labels: r.GetLabels(), Fields: r.GetFields(),
	})
	if err != nil {
		return nil, err
	}
	encoded, err := tryEach(objects, encodeObject)
	return &pb.KubeListResponse{Objects: encoded}, err
}

func (hostService) KubeCheck(ctx context.Context, r *pb.KubeCheckRequest) (*pb.KubeCheckResponse, error) {
	status, err := hostOf(ctx).Kube.Check(ctx, decodeCondition(r.GetCondition()))
	return &pb.KubeCheckResponse{Status: encodeStatus(status)}, err
}

func (hostService) KubeApply(ctx context.Context, r *pb.KubeApplyRequest) (*pb.KubeApplyResponse, error) {
	return &pb.KubeApplyResponse{}, write(ctx, "Kube.Apply", func(host *sdk.Host) error {
		objects, err := tryEach(r.GetObjects(), DecodeObject)
		if err != nil {
			return err
		}
		return host.Kube.Apply(ctx, objects...)
	})
}

func (hostService) KubePatch(ctx context.Context, r *pb.KubePatchRequest) (*pb.KubePatchResponse, error) {
	response := &pb.KubePatchResponse{}
	return response, write(ctx, "Kube.Patch", func(host *sdk.Host) error {
		patch := sdk.Patch{Type: sdk.PatchType(r.GetType()), Body: r.GetBody(), Subresource: r.GetSubresource()}
		object, err := host.Kube.Patch(ctx, decodeRef(r.GetRef()), patch)
		if err == nil {
			response.Object, err = encodeObject(object)
		}
		return err
	})
}

func (hostService) KubeDelete(ctx context.Context, r *pb.KubeDeleteRequest) (*pb.KubeDeleteResponse, error) {
	return &pb.KubeDeleteResponse{}, write(ctx, "Kube.Delete", func(host *sdk.Host) error {
		return host.Kube.Delete(ctx, decodeRef(r.GetRef()), sdk.DeleteOptions{
			UID: r.GetUid(), ResourceVersion: r.GetResourceVersion(),
		})
	})
}

func (hostService) KubeEvict(ctx context.Context, r *pb.KubeEvictRequest) (*pb.KubeEvictResponse, error) {
	return &pb.KubeEvictResponse{}, write(ctx, "Kube.Evict", func(host *sdk.Host) error {
		return host.Kube.Evict(ctx, r.GetNamespace(), r.GetPod())
	})
}

func (hostService) KubeDo(ctx context.Context, r *pb.KubeDoRequest) (*pb.KubeDoResponse, error) {
	response := &pb.KubeDoResponse{}
	do := func(host *sdk.Host) (err error) {
		response.Body, err = host.Kube.Do(ctx, sdk.Request{Method: r.GetMethod(), Path: r.GetPath(), Body: r.GetBody()})
		return err
	}
	if r.GetMethod() == "" || r.GetMethod() == http.MethodGet {
		return response, do(hostOf(ctx))
	}
	return response, write(ctx, "Kube.Do with "+r.GetMethod(), do)
}

// KubeStream leaves gRPC's blocking calls to goroutines that end with the
// request: a plugin that neither sends nor reads must not block its call's end.
func (hostService) KubeStream(stream pb.HostService_KubeStreamServer) error {
	ctx := stream.Context()
	ended := make(chan error, 2)
	kube := hostOf(ctx).Kube
	if kube == nil {
		return errors.New("this host has no Kubernetes API")
	}
	go func() { ended <- relay(ctx, kube, stream, ended) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// relay carries the API's bytes to the plugin, and reports the end of the other
// direction on inputEnded.
func relay(ctx context.Context, kube sdk.Kube, stream pb.HostService_KubeStreamServer, inputEnded chan<- error) error {
	first, err := stream.Recv()
	if err != nil {
		return decodeError(err)
	}
	socket, err := kube.Stream(ctx, first.GetOpen().GetPath(), first.GetOpen().GetSubprotocol())
	if err != nil {
		return err
	}
	input, pipe := io.Pipe()
	context.AfterFunc(ctx, func() { _, _ = socket.Close(), input.Close() })
	go receiveInto(pipe, stream.Recv, (*pb.KubeStreamRequest).GetData)
	out := &sender[pb.KubeStreamResponse]{send: stream.Send}
	if err := out.message(&pb.KubeStreamResponse{}); err != nil {
		return err
	}
	go func() {
		_, err := io.Copy(socket, input)
		inputEnded <- err
	}()
	_, err = io.Copy(out.writer(func(chunk []byte) *pb.KubeStreamResponse {
		return &pb.KubeStreamResponse{Data: chunk}
	}), socket)
	return err
}
