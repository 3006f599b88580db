package sidelock

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Match these with [errors.Is]. Any other error is the context's, or a gRPC status that refuses
// the request.
var (
	// ErrBusy means that [Wait] ran out.
	ErrBusy = errors.New("sidelock: busy")
	// ErrLost means that the hold or the place in the queue is gone. Stop the work. The error that
	// matches it is a [*LostError].
	ErrLost = errors.New("sidelock: lost")
	// ErrUnavailable means that the sidecar or etcd stayed out of reach.
	ErrUnavailable = errors.New("sidelock: unavailable")
)

// A LostError is an [ErrLost] that says why.
type LostError struct {
	// Cause is the sidecar's, such as "key_removed". Or it is "expired" if the validity ran out by
	// this process's clock, or "closed" if the client was closed.
	Cause   string
	Message string
}

func (e *LostError) Error() string { return fmt.Sprintf("%v: %s", ErrLost, cmp.Or(e.Message, e.Cause)) }

// Unwrap returns [ErrLost].
func (e *LostError) Unwrap() error { return ErrLost }

var (
	errExpired   error = &LostError{"expired", "the hold's validity ran out"}
	errEnded     error = &LostError{"ended", "the hold had already ended"}
	errAbandoned error = &LostError{"closed", "the client was closed"}

	errClosed   = fmt.Errorf("%w: the client is closed", ErrUnavailable)
	errNoAnswer = fmt.Errorf("%w: the sidecar did not answer in time", ErrUnavailable)
	errHungUp   = fmt.Errorf("%w: the sidecar ended the stream", ErrUnavailable)
	errUnsure   = fmt.Errorf("%w: the sidecar cannot reach etcd", ErrUnavailable)

	errTooOld = status.Error(codes.Unimplemented, "the sidecar is too old for this client, as it serves no sessions; upgrade it")
)

func translate(err error) error {
	if errors.Is(err, io.EOF) {
		return errHungUp
	}
	failure, isStatus := status.FromError(err)
	if !isStatus {
		return err
	}
	switch failure.Code() {
	case codes.Aborted:
		return fmt.Errorf("%w: %s", ErrBusy, failure.Message())
	case codes.FailedPrecondition:
		return &LostError{causeOf(failure), failure.Message()}
	// A broken connection shows as any of these.
	case codes.Unavailable, codes.Unknown, codes.Internal, codes.Canceled, codes.DeadlineExceeded:
		return fmt.Errorf("%w: %s", ErrUnavailable, failure.Message())
	default:
		return err
	}
}

// translateEnd is for the error that ends a session's stream.
func translateEnd(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errTooOld
	}
	return translate(err)
}

func causeOf(failure *status.Status) string {
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Metadata["cause"] != "" {
			return info.Metadata["cause"]
		}
	}
	return "ended"
}

// checkText refuses what protobuf cannot encode, which would break the stream of every hold.
func checkText(texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return status.Error(codes.InvalidArgument, "a name, note or reentry key is not valid UTF-8")
		}
	}
	return nil
}
