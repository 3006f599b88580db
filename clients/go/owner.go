package sidelock

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
)

const maxOwnerBytes = 256

type ownerKey struct{}

var (
	process      = fmt.Sprintf("pid %d/", os.Getpid())
	unownedCalls atomic.Uint64
)

// WithOwner names the piece of work, such as one request, that makes the calls under the returned
// context. The sidecar uses owners to name a deadlock, so work that runs side by side should not
// share one. Without it, every call has an owner of its own.
func WithOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

func ownerOf(ctx context.Context, owner string) string {
	if owner == "" {
		work, _ := ctx.Value(ownerKey{}).(string)
		if work == "" {
			work = "call " + strconv.FormatUint(unownedCalls.Add(1), 10)
		}
		owner = process + work
	}
	// This also drops a character that the cut has split.
	return strings.ToValidUTF8(owner[:min(len(owner), maxOwnerBytes)], "")
}

// traceparentOf finds the trace context that a call of its own would send as a header.
func traceparentOf(ctx context.Context) string {
	header, _ := metadata.FromOutgoingContext(ctx)
	if values := header["traceparent"]; len(values) > 0 {
		return strings.ToValidUTF8(values[0], "")
	}
	return ""
}
