package sidelock

import (
	"context"
	"fmt"
	"os"
	"testing"

	"google.golang.org/grpc/metadata"
)

func TestCallsShareAnOwnerOnlyThroughTheirContext(t *testing.T) {
	owner := func(ctx context.Context) string { return ownerOf(ctx, "") }

	if first, second := owner(t.Context()), owner(t.Context()); first == second {
		t.Error("unrelated calls share", first)
	}
	if got := owner(WithOwner(t.Context(), "order 7")); got != fmt.Sprintf("pid %d/order 7", os.Getpid()) {
		t.Error(got)
	}
}

func TestACommandCarriesTheTraceparentOfItsContext(t *testing.T) {
	ctx := metadata.AppendToOutgoingContext(t.Context(), "Traceparent", "00-trace")
	e := newEntry(ctx, waiting)
	e.request = &request{}

	if got := new(session).command(e, 0).Traceparent; got != "00-trace" {
		t.Error(got)
	}
}
