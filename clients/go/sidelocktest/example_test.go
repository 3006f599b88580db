package sidelocktest_test

import (
	"context"
	"errors"
	"testing"
	"time"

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

	var loss *sidelock.LostError
	if !errors.As(err, &loss) || loss.Cause != "key_removed" {
		t.Fatal(err)
	}
}

func TestAReportIsSentOnceADay(t *testing.T) {
	fake, sent := sidelocktest.NewFakeSidecar(t), 0

	for range 48 {
		err := fake.Client().WithLock(t.Context(), "report", func(context.Context, int64) error {
			sent++
			return nil
		}, sidelock.Wait(0), sidelock.MinHold(24*time.Hour))
		if err != nil && !errors.Is(err, sidelock.ErrBusy) {
			t.Fatal(err)
		}
		fake.Advance(time.Hour)
	}

	if sent != 2 {
		t.Fatal(sent)
	}
}
