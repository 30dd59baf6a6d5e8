package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
	pb "keelson.dev/keelson/sdk/private/wire/pluginpb"
)

// Failures of the wire itself, as opposed to what the other end reported.
var (
	// ErrBroken means that the connection is gone.
	ErrBroken = errors.New("the connection broke")
	// ErrStuck means that a cancelled call did not return in time. Its work may
	// still go on, so the plugin has to be killed.
	ErrStuck = errors.New("a cancelled call did not return")
	// ErrTooLarge means that a message exceeded [MaxMessage].
	ErrTooLarge = errors.New("message too large")
)

// maxErrorText keeps an error within maxHeaders, however it is escaped.
const maxErrorText = 256 << 10

type errorKind struct {
	sentinel error
	kind     pb.FailureKind
	code     codes.Code
}

func errorKinds() []errorKind {
	return []errorKind{
		{sdk.ErrNotFound, pb.FailureKind_FAILURE_KIND_NOT_FOUND, codes.NotFound},
		{sdk.ErrConflict, pb.FailureKind_FAILURE_KIND_CONFLICT, codes.Aborted},
		{sdk.ErrPermanent, pb.FailureKind_FAILURE_KIND_PERMANENT, codes.FailedPrecondition},
		{context.Canceled, pb.FailureKind_FAILURE_KIND_CANCELED, codes.Canceled},
		{context.DeadlineExceeded, pb.FailureKind_FAILURE_KIND_DEADLINE_EXCEEDED, codes.DeadlineExceeded},
	}
}

func encodeFailure(err error) (*pb.Failure, codes.Code) {
	failure, code := &pb.Failure{}, codes.Unknown
	for _, k := range errorKinds() {
		if errors.Is(err, k.sentinel) {
			if failure.Kinds = append(failure.Kinds, k.kind); code == codes.Unknown {
				code = k.code
			}
		}
	}
	problems, _ := errors.AsType[sdk.Problems](err)
	failure.Problems = each(problems, func(p sdk.Problem) *pb.Problem {
		return &pb.Problem{Path: each(p.Path, text), Message: text(p.Message)}
	})
	return failure, code
}

func decodeFailure(message string, failure *pb.Failure) error {
	err := errors.New(message)
	for _, kind := range failure.GetKinds() {
		for _, k := range errorKinds() {
			if k.kind == kind {
				err = errkind.Mark(err, k.sentinel)
			}
		}
	}
	if problems := failure.GetProblems(); len(problems) > 0 {
		err = errkind.Mark(err, sdk.Problems(each(problems, func(p *pb.Problem) sdk.Problem {
			return sdk.Problem{Path: p.GetPath(), Message: p.GetMessage()}
		})))
	}
	return err
}

// encodeError turns a handler's error into a gRPC status.
func encodeError(err error) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	if len(message) > maxErrorText {
		message = message[:maxErrorText/2] + " […] " + message[len(message)-maxErrorText/2:]
	}
	failure, code := encodeFailure(err)
	plain := status.New(code, text(message))
	if detailed, err := plain.WithDetails(failure); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// decodeError undoes encodeError. A status with no Failure comes from gRPC
// itself, or from a plugin in another language that only set a code.
func decodeError(err error) error {
	reported, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	for _, detail := range reported.Details() {
		if failure, ok := detail.(*pb.Failure); ok {
			return decodeFailure(reported.Message(), failure)
		}
	}
	code, message := reported.Code(), reported.Message()
	if code == codes.Unavailable {
		return fmt.Errorf("%w: %s", ErrBroken, message)
	}
	if code == codes.ResourceExhausted && strings.Contains(message, "larger than max") {
		tooLarge := fmt.Errorf("a message exceeds the protocol's limit of %d MiB (%s)", MaxMessage>>20, message)
		return errkind.Mark(tooLarge, ErrTooLarge)
	}
	for _, k := range errorKinds() {
		if k.code == code {
			return errkind.Mark(errors.New(message), k.sentinel)
		}
	}
	return errors.New(message)
}

// text makes free text fit for a protobuf string. It may quote a program's
// output, and one invalid byte must not lose the whole message.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
