package sidelock

import (
	"context"
	"fmt"
	"net/url"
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
	// What the header spells differently from a URL's query.
	headerEscapes = strings.NewReplacer("+", "%20", "%2F", "/", "%3A", ":")
)

// WithOwner names the piece of work, such as one request, that makes the calls under the returned
// context. The sidecar uses owners to name a deadlock, so work that runs side by side should not
// share one. Without it, every call has an owner of its own.
func WithOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

func withOwnerHeader(ctx context.Context, owner string) context.Context {
	if owner == "" {
		work, _ := ctx.Value(ownerKey{}).(string)
		if work == "" {
			work = "call " + strconv.FormatUint(unownedCalls.Add(1), 10)
		}
		owner = process + work
	}
	// This also drops a character that the cut has split.
	owner = strings.ToValidUTF8(owner[:min(len(owner), maxOwnerBytes)], "")
	return metadata.AppendToOutgoingContext(ctx, "sidelock-owner", headerEscapes.Replace(url.QueryEscape(owner)))
}
