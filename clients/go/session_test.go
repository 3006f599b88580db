package sidelock_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelocktest"
)

// A gatedConn takes no bytes while its gate is locked, like a frozen sidecar with full buffers.
type gatedConn struct {
	net.Conn
	gate *sync.RWMutex
}

func (c gatedConn) Write(data []byte) (int, error) {
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.Conn.Write(data)
}

func (s sidecar) gatedClient() (*sidelock.Client, *sync.RWMutex) {
	gate := new(sync.RWMutex)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(s.addr, "unix:"))
		return gatedConn{conn, gate}, err
	}
	client := must(sidelock.Config{Patience: time.Second, Dial: dial}.New(s.addr))
	s.Cleanup(func() { _ = client.Close() })
	return client, gate
}

func TestAFullStreamBlocksNoCallAndLeavesNoLock(t *testing.T) {
	s := startSidecar(t)
	client, gate := s.gatedClient()
	hold := must(client.Lock(t.Context(), "a", sidelock.TTL(3*time.Second)))

	gate.Lock()
	const calls = 300
	ends := make(chan error)
	for i := range calls {
		go func() {
			_, err := client.Lock(t.Context(), fmt.Sprint(i), long, sidelock.Note(strings.Repeat("n", 1000)))
			ends <- err
		}()
	}
	var errs []error
	for range calls {
		errs = append(errs, <-ends)
	}
	errs = append(errs, hold.Unlock(t.Context()))
	gate.Unlock()

	for _, err := range errs {
		if !errors.Is(err, sidelock.ErrUnavailable) {
			t.Fatal(err)
		}
	}
	// The stream is ordered, so by this answer the sidecar has read all the rest.
	check(t, must(client.Lock(t.Context(), "a", sidelock.Wait(time.Minute))).Unlock(t.Context()))
	s.awaitNoLocks()
}

// A nosyContext asks the client something whenever it is asked, as that of a hold does.
type nosyContext struct {
	context.Context
	ask func() error
}

func (c nosyContext) Done() <-chan struct{} {
	_ = c.ask()
	return c.Context.Done()
}

func TestAnObserverIsUnsureWhileTheSidecarIsSilent(t *testing.T) {
	client, gate := startSidecar(t).gatedClient()
	ended := must(client.Lock(t.Context(), "a"))
	check(t, ended.Unlock(t.Context()))

	var seen []error
	for _, err := range client.Observe(nosyContext{t.Context(), ended.Err}, "e") {
		if seen = append(seen, err); len(seen) == 1 {
			gate.Lock()
		} else if len(seen) == 2 {
			gate.Unlock()
		} else {
			break
		}
	}

	if seen[0] != nil || !errors.Is(seen[1], sidelock.ErrUnavailable) || seen[2] != nil {
		t.Error(seen)
	}
}

func TestOddArgumentsHarmNoOtherHold(t *testing.T) {
	client := must(sidelock.Config{Patience: math.MaxInt64}.New(startSidecar(t).addr))
	defer client.Close()
	fragile := must(client.Lock(t.Context(), "kept", sidelock.ReleaseOnDisconnect()))

	for want, options := range map[codes.Code][]sidelock.Option{
		codes.InvalidArgument:   {sidelock.Note("\xff"), sidelock.ExtraNames("\xff"), sidelock.TTL(math.MinInt64)},
		codes.ResourceExhausted: {sidelock.Note(strings.Repeat("n", 1<<20))},
		codes.OK:                {sidelock.Owner("\xff"), sidelock.Wait(math.MaxInt64), sidelock.Wait(math.MinInt64)},
	} {
		for at, option := range options {
			err := client.WithLock(t.Context(), "a", func(context.Context, int64) error { return nil }, option)
			if status.Code(err) != want {
				t.Error(want, at, err)
			}
		}
	}

	check(t, fragile.Unlock(t.Context()))
}

func TestTheFakeRefusesWithTheSidecarsReasons(t *testing.T) {
	real, fake := startSidecar(t).client(), sidelocktest.NewFakeSidecar(t).Client()
	reasons := func(client *sidelock.Client) (found []string) {
		note := func(err error) {
			details := status.Convert(err).Details()
			if len(details) == 0 {
				t.Fatal("no refusal after", found, err)
			}
			found = append(found, details[0].(*errdetails.ErrorInfo).Reason)
		}
		key, brief := sidelock.ReentryKey("job"), sidelock.TTL(time.Millisecond)
		hold := must(client.Lock(t.Context(), "a", key))
		for _, options := range [][]sidelock.Option{
			{brief, sidelock.ExtraNames("a")}, {brief, sidelock.Semaphore(0)}, {sidelock.Semaphore(0)},
			{sidelock.Semaphore(2), sidelock.Shared()}, {sidelock.ExtraNames("")}, {sidelock.MinHold(-1)},
			{sidelock.Unfair(), sidelock.WithGuard()}, {key, sidelock.Shared()}, {key, sidelock.WithGuard()},
			{key, sidelock.MaxHold(time.Hour)}, {key, sidelock.MinHold(time.Hour)}, {key, sidelock.LockDelay(time.Hour)},
		} {
			_, err := client.Lock(t.Context(), "a", options...)
			note(err)
		}
		lead := must(client.Campaign(t.Context(), "e", nil))
		_, err := client.Check(t.Context(), "a", 0)
		note(err)
		note(hold.Extend(t.Context(), brief))
		note(lead.Extend(t.Context(), long))
		note(lead.Proclaim(t.Context(), make([]byte, 4097)))
		note(must(client.Lock(t.Context(), "b", sidelock.Unfair())).Extend(t.Context(), sidelock.MinHold(time.Hour)))
		return found
	}

	if want, got := fmt.Sprint(reasons(real)), fmt.Sprint(reasons(fake)); got != want {
		t.Errorf("the fake says\n%s, and the sidecar\n%s", got, want)
	}
}
