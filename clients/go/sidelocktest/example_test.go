package sidelocktest_test

import (
	"context"
	"errors"
	"testing"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelocktest"
)

// sendReport is the code under test.
func sendReport(ctx context.Context, locks *sidelock.Client, send func(context.Context, int64) error) error {
	return locks.WithLock(ctx, "report", send, sidelock.Wait(0))
}

func TestABusyReportIsNotSent(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	fake.Busy("report")

	err := sendReport(t.Context(), fake.Client(), func(context.Context, int64) error {
		return errors.New("sent")
	})

	if !errors.Is(err, sidelock.ErrBusy) {
		t.Fatal(err)
	}
}

func TestALossStopsTheReport(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)

	err := sendReport(t.Context(), fake.Client(), func(ctx context.Context, _ int64) error {
		fake.Lose("report", "key_removed")
		<-ctx.Done()
		return ctx.Err()
	})

	if loss, ok := errors.AsType[*sidelock.LostError](err); !ok || loss.Cause != "key_removed" {
		t.Fatal(err)
	}
}
