package sidelock

import (
	"context"
	"fmt"
	"os"
	"testing"

	"google.golang.org/grpc/metadata"
)

func TestCallsShareAnOwnerOnlyThroughTheirContext(t *testing.T) {
	owner := func(ctx context.Context) string {
		header, _ := metadata.FromOutgoingContext(withOwnerHeader(ctx, ""))
		return header.Get("sidelock-owner")[0]
	}

	if first, second := owner(t.Context()), owner(t.Context()); first == second {
		t.Error("unrelated calls share", first)
	}
	if got := owner(WithOwner(t.Context(), "order 7")); got != fmt.Sprintf("pid%%20%d/order%%207", os.Getpid()) {
		t.Error(got)
	}
}
