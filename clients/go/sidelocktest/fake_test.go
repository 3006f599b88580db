package sidelocktest_test

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"log"
	"strings"
	"testing"
	"time"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelocktest"
)

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, not %v", err, want)
	}
}

func TestAWaiterIsGrantedOnceTheNameIsFree(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	fake.Busy("a")

	hold, err := fake.Client().Lock(t.Context(), "a", sidelock.OnQueued(func(sidelock.Queued) error {
		if fake.IsHeld("a") {
			t.Error("held while busy")
		}
		fake.Free("a")
		return nil
	}))

	expect(t, err, nil)
	expect(t, hold.Extend(t.Context(), sidelock.MinHold(0)), nil)
	if held, _ := fake.Client().Check(t.Context(), "a", hold.FencingToken()); !held || !fake.IsHeld("a") {
		t.Error("not held")
	}
	if token := hold.FencingToken(); token < 1<<50 {
		t.Error("a real token is larger than", token)
	}
	if expect(t, hold.Unlock(t.Context()), nil); fake.IsHeld("a") {
		t.Error("still held")
	}
}

func TestModesAndReentryAdmitWhatASidecarDoes(t *testing.T) {
	client := sidelocktest.NewFakeSidecar(t).Client()
	for name, option := range map[string]sidelock.Option{
		"shared": sidelock.Shared(), "semaphore": sidelock.Semaphore(2), "reentry": sidelock.ReentryKey("k"),
	} {
		for range 2 {
			_, err := client.Lock(t.Context(), name, option, sidelock.Wait(0))
			expect(t, err, nil)
		}
		_, err := client.Lock(t.Context(), "other", sidelock.ExtraNames(name), sidelock.Semaphore(2), sidelock.Wait(0))
		expect(t, err, sidelock.ErrBusy)
	}
}

func TestAnElectionIsObservedUntilTheFakeIsUnavailable(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	lead, err := fake.Client().Campaign(t.Context(), "e", []byte("one"))
	expect(t, err, nil)
	expect(t, lead.Proclaim(t.Context(), []byte("two")), nil)
	next, stop := iter.Pull2(fake.Client().Observe(t.Context(), "e"))
	defer stop()
	if leader, err, _ := next(); err != nil || string(leader.Value) != "two" {
		t.Fatal(leader, err)
	}

	fake.Unavailable(true)

	_, err, _ = next()
	expect(t, err, sidelock.ErrUnavailable)
	_, err = fake.Client().Lock(t.Context(), "a")
	expect(t, err, sidelock.ErrUnavailable)
	fake.Unavailable(false)
	expect(t, lead.Resign(t.Context()), nil)
}

func TestARecallIsLogged(t *testing.T) {
	lines, output := io.Pipe()
	defer log.SetOutput(log.Writer())
	defer lines.Close()
	log.SetOutput(output)
	fake := sidelocktest.NewFakeSidecar(t)
	_, err := fake.Client().Lock(t.Context(), "unwatched")
	expect(t, err, nil)

	fake.Lose("unwatched", "recalled")

	defer time.AfterFunc(time.Minute, func() { lines.Close() }).Stop()
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if strings.Contains(scanner.Text(), "recalled a lock: stop the work and unlock name=unwatched") {
			return
		}
	}
	t.Fatal("nothing was logged")
}

func TestARecalledHoldKeepsItsNameFromAClientAtTheFakesAddress(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	other, err := sidelock.New(fake.Addr())
	expect(t, err, nil)
	defer other.Close()
	hold, err := fake.Client().Lock(t.Context(), "a", sidelock.TTL(time.Hour))
	expect(t, err, nil)

	fake.Lose("a", "recalled")
	<-hold.Context().Done()

	_, err = other.Lock(t.Context(), "a", sidelock.Wait(0))
	expect(t, err, sidelock.ErrBusy)
	expect(t, hold.Unlock(t.Context()), sidelock.ErrLost)
	_, err = other.Lock(t.Context(), "a", sidelock.Wait(0))
	expect(t, err, nil)
}
