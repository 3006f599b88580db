package sidelock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// Match these with [errors.Is]. Any other error is the context's, or a gRPC status that refuses
// the request.
var (
	// ErrBusy means that [Wait] ran out.
	ErrBusy = errors.New("sidelock: busy")
	// ErrLost means that the hold or the place in the queue is gone. Stop the work.
	ErrLost = errors.New("sidelock: lost")
	// ErrUnavailable means that the sidecar or etcd stayed out of reach.
	ErrUnavailable = errors.New("sidelock: unavailable")
)

var (
	errExpired  = fmt.Errorf("%w: the hold's validity ran out", ErrLost)
	errEnded    = fmt.Errorf("%w: the hold had already ended", ErrLost)
	errNoAnswer = fmt.Errorf("%w: the sidecar did not answer in time", ErrUnavailable)
	errUnsure   = fmt.Errorf("%w: the sidecar cannot reach etcd", ErrUnavailable)
)

func translate(err error) error {
	if errors.Is(err, io.EOF) {
		return errEnded
	}
	failure, isStatus := status.FromError(err)
	if !isStatus {
		return err
	}
	switch failure.Code() {
	case codes.Aborted:
		return fmt.Errorf("%w: %s", ErrBusy, failure.Message())
	case codes.FailedPrecondition:
		return fmt.Errorf("%w: %s", ErrLost, failure.Message())
	// A broken connection shows as any of these.
	case codes.Unavailable, codes.Unknown, codes.Internal, codes.Canceled, codes.DeadlineExceeded:
		return fmt.Errorf("%w: %s", ErrUnavailable, failure.Message())
	default:
		return err
	}
}

// checkText refuses what protobuf cannot encode, which gRPC would report as a broken connection.
func checkText(texts ...string) error {
	if !utf8.ValidString(strings.Join(texts, " ")) {
		return status.Error(codes.InvalidArgument, "a name, note or reentry key is not valid UTF-8")
	}
	return nil
}

// retry repeats call while the sidecar is unavailable, for at most limit.
func (c *Client) retry(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := translate(call(bounded))
		if err == nil || !c.pauseAfter(bounded, err) {
			if err != nil && ctx.Err() != nil {
				return ctx.Err()
			}
			return err
		}
	}
}

// pauseAfter reports whether to try again after err, and if so waits a moment first.
func (c *Client) pauseAfter(ctx context.Context, err error) bool {
	if !errors.Is(err, ErrUnavailable) || c.conn.GetState() == connectivity.Shutdown {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}
