package sidelock_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sidelock.invalid/sidelock"
)

func returning(result string) func(context.Context, int64) ([]byte, error) {
	return func(context.Context, int64) ([]byte, error) { return []byte(result), nil }
}

func TestAPanicInOnceUnlocksAndRecordsNothing(t *testing.T) {
	client := startSidecar(t).client()

	func() {
		defer func() {
			if value := recover(); value != "boom" {
				t.Error("recovered", value)
			}
		}()
		_, _ = client.Once(t.Context(), "job", time.Hour, func(context.Context, int64) ([]byte, error) { panic("boom") }, long)
	}()

	if !must(client.Once(t.Context(), "job", time.Hour, returning(""), sidelock.Wait(0))).Ran {
		t.Error("the work counted as done")
	}
}

func TestOnceRefusesOptionsThatDoNotFitIt(t *testing.T) {
	client := startSidecar(t).client()

	for at, opt := range []sidelock.Option{
		sidelock.Shared(), sidelock.Semaphore(2), sidelock.Unfair(), sidelock.MinHold(time.Hour),
		sidelock.ReentryKey("key"), sidelock.ReleaseOnDisconnect(),
	} {
		_, err := client.Once(t.Context(), "job", time.Hour, func(context.Context, int64) ([]byte, error) {
			t.Error("the work ran with option", at)
			return nil, nil
		}, opt)
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("option %d: %v", at, err)
		}
	}
}
