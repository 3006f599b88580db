package sidelock_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelocktest"
	"sidelock.invalid/sidelock/sidelockv1"
)

// join returns a function that leaves the group, and waits until the call has returned.
func join(t *testing.T, client *sidelock.Client, count int, work func(context.Context, sidelock.Partition) error, onError func(error)) func() {
	ctx, cancel := context.WithCancel(sidelock.WithOwner(t.Context(), "main"))
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		if err := client.Partitions(ctx, "g", count, work, long, sidelock.OnError(onError)); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-returned })
	return func() {
		cancel()
		<-returned
	}
}

func TestManyPartitionsMoveAndAreFreedWithoutAnError(t *testing.T) {
	s, count := startSidecar(t), must(strconv.Atoi(cmp.Or(os.Getenv("HOLDS"), "100")))
	var running [2]atomic.Int64
	var leaves []func()
	for worker := range running {
		leaves = append(leaves, join(t, s.client(), count, func(ctx context.Context, p sidelock.Partition) error {
			defer running[worker].Add(-1)
			running[worker].Add(1)
			<-ctx.Done()
			if err := p.Held.Err(); err != nil {
				t.Error("the lock did not outlast the request to stop:", err)
			}
			return ctx.Err()
		}, func(err error) { t.Error(err) }))
		eventually(t, "a share", func() bool { return running[worker].Load() == int64(count/(worker+1)) })
	}

	for _, leave := range leaves {
		leave()
	}

	s.awaitNoLocks()
}

func TestPartitionsDoNotShareTheOwnerOfTheirContext(t *testing.T) {
	s, started := startSidecar(t), make(chan struct{}, 2)
	join(t, s.client(), 2, func(ctx context.Context, _ sidelock.Partition) error {
		started <- struct{}{}
		<-ctx.Done()
		return nil
	}, nil)
	<-started
	<-started

	ownerOf := func(name string) string {
		return must(s.inspect.GetQueue(t.Context(), &sidelockv1.GetQueueRequest{Name: name})).Queue.Tickets[0].Owner
	}
	if owner := ownerOf("g/partitions/0"); owner == ownerOf("g/partitions/1") {
		t.Error("both have the owner", owner)
	}
}

func TestWorkThatPanicsIsReportedAndCancelledAndStartedAgain(t *testing.T) {
	attempts, failures := make(chan context.Context), make(chan error, 1)
	hasPanicked := false
	join(t, startSidecar(t).client(), 1, func(ctx context.Context, _ sidelock.Partition) error {
		if attempts <- ctx; !hasPanicked {
			hasPanicked = true
			panic("boom")
		}
		<-ctx.Done()
		return nil
	}, func(err error) { failures <- err })

	first, second := <-attempts, <-attempts

	if first.Err() == nil || second.Err() != nil {
		t.Errorf("the contexts say %v and %v", first.Err(), second.Err())
	}
	if text := (<-failures).Error(); !strings.Contains(text, `"g/partitions/0": panic: boom`) || !strings.Contains(text, "partitions_test.go") {
		t.Error(text)
	}
}

func TestAWorkerNeverRunsAPartitionBesideItsOwnEarlierWork(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	starts, failures, end := make(chan context.Context, 2), make(chan error, 100), make(chan struct{})
	join(t, fake.Client(), 1, func(ctx context.Context, _ sidelock.Partition) error {
		starts <- ctx
		<-end
		<-ctx.Done()
		return nil
	}, func(err error) { failures <- err })
	first := <-starts

	fake.Lose("g/partitions/0", "key_removed")
	<-first.Done()
	fake.Lose("g/partitions/workers", "key_removed")

	for isWaiting := false; !isWaiting; {
		select {
		case err := <-failures:
			isWaiting = strings.Contains(err.Error(), "has not stopped")
		case <-starts:
			close(end)
			t.Fatal("it started beside the earlier work")
		}
	}
	close(end)
	<-starts
	if cause := context.Cause(first); !errors.Is(cause, sidelock.ErrLost) {
		t.Error("the earlier work ended with", cause)
	}
}

func TestClosingTheClientEndsPartitionsWithoutAnError(t *testing.T) {
	client := startSidecar(t).client()

	check(t, client.Partitions(t.Context(), "g", 1, func(ctx context.Context, _ sidelock.Partition) error {
		_ = client.Close()
		<-ctx.Done()
		return context.Cause(ctx)
	}, sidelock.OnError(func(err error) { t.Error(err) })))

	if err := client.Partitions(t.Context(), "g", 1, nil); !errors.Is(err, sidelock.ErrUnavailable) {
		t.Error("a closed client gave", err)
	}
}

func TestPartitionsRefusesOptionsThatDoNotFitIt(t *testing.T) {
	client := startSidecar(t).client()

	for at, opt := range []sidelock.PartitionsOption{sidelock.Wait(time.Hour), sidelock.Owner("me"), sidelock.ReleaseOnDisconnect()} {
		if err := client.Partitions(t.Context(), "g", 1, nil, opt); status.Code(err) != codes.InvalidArgument {
			t.Errorf("option %d: %v", at, err)
		}
	}
}
