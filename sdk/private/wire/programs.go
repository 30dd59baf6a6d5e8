package wire

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

func (hostService) ProgramRun(ctx context.Context, r *pb.ProgramRunRequest) (*pb.ProgramRunResponse, error) {
	response := &pb.ProgramRunResponse{}
	err := write(ctx, "Programs.Run", func(host *sdk.Host) (err error) {
		response.Result, err = encodeResult(host.Programs.Run(ctx, decodeProgram(r.GetProgram())))
		return err
	})
	return response, err
}

func (hostService) ProgramQuery(ctx context.Context, r *pb.ProgramQueryRequest) (*pb.ProgramQueryResponse, error) {
	result, err := encodeResult(hostOf(ctx).Programs.Query(ctx, decodeProgram(r.GetProgram())))
	return &pb.ProgramQueryResponse{Result: result}, err
}

type remotePrograms struct{ host pb.HostServiceClient }

func (p remotePrograms) Run(ctx context.Context, program sdk.Program) ([]byte, error) {
	r, err := p.host.ProgramRun(ctx, &pb.ProgramRunRequest{Program: encodeProgram(program)})
	if err != nil {
		return nil, err
	}
	return decodeResult(program, r.GetResult())
}

func (p remotePrograms) Query(ctx context.Context, program sdk.Program) ([]byte, error) {
	r, err := p.host.ProgramQuery(ctx, &pb.ProgramQueryRequest{Program: encodeProgram(program)})
	if err != nil {
		return nil, err
	}
	return decodeResult(program, r.GetResult())
}

func encodeProgram(p sdk.Program) *pb.Program {
	return &pb.Program{Name: p.Name, Args: p.Args, Input: p.Input}
}

func decodeProgram(p *pb.Program) sdk.Program {
	return sdk.Program{Name: p.GetName(), Args: p.GetArgs(), Input: p.GetInput()}
}

// encodeResult sends an exit status as a result, since a gRPC error would lose the output.
func encodeResult(output []byte, err error) (*pb.ProgramResult, error) {
	if exit, ok := errors.AsType[*sdk.ExitError](err); ok {
		return &pb.ProgramResult{Output: output, ExitCode: int32(exit.Code), Stderr: text(exit.Stderr)}, nil
	}
	return &pb.ProgramResult{Output: output}, err
}

func decodeResult(program sdk.Program, r *pb.ProgramResult) ([]byte, error) {
	if r.GetExitCode() == 0 {
		return r.GetOutput(), nil
	}
	exit := &sdk.ExitError{Code: int(r.GetExitCode()), Stderr: r.GetStderr()}
	return r.GetOutput(), fmt.Errorf("run `%s`: %w", program, exit)
}
