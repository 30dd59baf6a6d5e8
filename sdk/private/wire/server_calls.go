package wire

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// find returns a call's component, which is empty if there is none, and its host.
func (s *Server) find(ctx context.Context, target *pb.Target) (sdk.Component, *sdk.Host) {
	host := newRemoteHost(tokenConn{s.host, tokenOf(ctx)})
	host.Root, host.Log = target.GetRoot(), s.log.ResetNamed(target.GetComponent())
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, component := range s.components {
		if component.Name == target.GetComponent() {
			return component, host
		}
	}
	return sdk.Component{}, host
}

func undescribed(target *pb.Target, call string) error {
	return fmt.Errorf("the plugin's current description has no %s for component %s", call, target.GetComponent())
}

// Apply calls a component's Apply.
func (s *Server) Apply(ctx context.Context, request *pb.ApplyRequest) (*pb.ApplyResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Apply == nil {
		return nil, undescribed(request.GetTarget(), "Apply")
	}
	return &pb.ApplyResponse{}, component.Apply(ctx, host)
}

// Render calls a component's Render.
func (s *Server) Render(ctx context.Context, request *pb.RenderRequest) (*pb.RenderResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Render == nil {
		return nil, undescribed(request.GetTarget(), "Render")
	}
	objects, err := component.Render(ctx, host)
	if err != nil {
		return nil, err
	}
	encoded, err := tryEach(objects, encodeObject)
	return &pb.RenderResponse{Objects: encoded}, err
}

// Check calls a component's Check.
func (s *Server) Check(ctx context.Context, request *pb.CheckRequest) (*pb.CheckResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Check == nil {
		return nil, undescribed(request.GetTarget(), "Check")
	}
	status, err := component.Check(ctx, host)
	return &pb.CheckResponse{Status: encodeStatus(status)}, err
}

// Stop calls a component's Stop.
func (s *Server) Stop(ctx context.Context, request *pb.StopRequest) (*pb.StopResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Stop == nil {
		return nil, undescribed(request.GetTarget(), "Stop")
	}
	return &pb.StopResponse{}, component.Stop(ctx, host)
}

// Remove calls a component's Remove.
func (s *Server) Remove(ctx context.Context, request *pb.RemoveRequest) (*pb.RemoveResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Remove == nil {
		return nil, undescribed(request.GetTarget(), "Remove")
	}
	status, err := component.Remove(ctx, host, sdk.Removal{
		DeleteData: request.GetDeleteData(), DryRun: request.GetDryRun(),
	})
	return &pb.RemoveResponse{Status: encodeStatus(status)}, err
}

// Guard calls a component's Guard.
func (s *Server) Guard(ctx context.Context, request *pb.GuardRequest) (*pb.GuardResponse, error) {
	component, host := s.find(ctx, request.GetTarget())
	if component.Guard == nil {
		return nil, undescribed(request.GetTarget(), "Guard")
	}
	return &pb.GuardResponse{}, component.Guard(ctx, host, sdk.Disruption{
		Action:      sdk.Action(request.GetAction()),
		ClusterSize: int(request.GetClusterSize()), AllowStop: request.GetAllowStop(),
	})
}
