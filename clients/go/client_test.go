package sidelock_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelockv1"
)

// A hold with this TTL does not free itself during a test.
var long = sidelock.TTL(time.Hour)

func TestCallsCancelledAtAnyMomentLeaveNoLockAndNoGoroutine(t *testing.T) {
	s := startSidecar(t)
	client := s.client()
	check(t, must(client.Lock(t.Context(), "warm-up")).Unlock(t.Context()))
	s.awaitNoLocks()
	before := goleak.IgnoreCurrent()

	seed := rand.Uint64()
	t.Log("seed", seed)
	var inside [2]atomic.Int32
	var callers sync.WaitGroup
	for caller := range 6 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			random := rand.New(rand.NewPCG(seed, uint64(caller)))
			for range 60 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond<<random.IntN(17))
				name := random.IntN(len(inside))
				err := client.WithLock(ctx, strconv.Itoa(name), func(context.Context, int64) error {
					defer inside[name].Add(-1)
					if inside[name].Add(1) > 1 {
						t.Error("two callers are inside")
					}
					time.Sleep(time.Millisecond)
					return nil
				}, long)
				if cancel(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			}
		}()
	}
	callers.Wait()

	s.awaitNoLocks()
	eventually(t, "the goroutines to end", func() bool { return goleak.Find(before) == nil })
}

func TestAFailingCallbackEndsTheCallAndFreesAGrantThatCameMeanwhile(t *testing.T) {
	s := startSidecar(t)
	client, refusal := s.client(), errors.New("no time to wait")
	for kind, fail := range map[string]func() error{
		"error": func() error { return refusal },
		"panic": func() error { panic(refusal) },
	} {
		holder := must(client.Lock(t.Context(), kind, sidelock.Note("first")))
		err := func() (err error) {
			defer func() {
				if thrown, ok := recover().(error); ok {
					err = thrown
				}
			}()
			_, err = client.Lock(t.Context(), kind, long, sidelock.OnQueued(func(queued sidelock.Queued) error {
				if queued.Name != kind || queued.Ahead != 1 || queued.HolderNote != "first" {
					t.Errorf("queued as %+v", queued)
				}
				check(t, holder.Unlock(t.Context()))
				return fail()
			}))
			return err
		}()

		if err != refusal {
			t.Error(kind, err)
		}
		s.awaitTickets(kind, 0)
	}
}

func TestASlowCallbackIsNotBlamedOnTheSidecar(t *testing.T) {
	s := startSidecar(t)
	holder := must(s.client().Lock(t.Context(), "a"))
	impatient := must(sidelock.Config{Patience: time.Second}.New(s.addr))
	defer impatient.Close()

	hold, err := impatient.Lock(t.Context(), "a", sidelock.OnQueued(func(sidelock.Queued) error {
		time.Sleep(1200 * time.Millisecond)
		return holder.Unlock(t.Context())
	}))

	check(t, err)
	check(t, hold.Unlock(t.Context()))
}

func TestWithLockUnlocksAfterAPanicOrAnExit(t *testing.T) {
	s := startSidecar(t)
	client := s.client()
	for _, leave := range []func(){func() { panic("in the work") }, runtime.Goexit} {
		left := make(chan struct{})
		go func() {
			defer close(left)
			defer func() { _ = recover() }()
			t.Error(client.WithLock(t.Context(), "a", func(context.Context, int64) error { leave(); return nil }, long))
		}()
		<-left

		check(t, must(client.Lock(t.Context(), "a", sidelock.Wait(0))).Unlock(t.Context()))
	}
}

func TestAHoldOutlivesTheContextThatAskedAndTheGarbageCollector(t *testing.T) {
	client := startSidecar(t).client()
	ctx, cancel := context.WithCancel(t.Context())
	token := must(client.Lock(ctx, "a", sidelock.ReleaseOnDisconnect())).FencingToken()

	cancel()
	runtime.GC()

	if _, err := client.Lock(t.Context(), "a", sidelock.Wait(200*time.Millisecond)); !errors.Is(err, sidelock.ErrBusy) {
		t.Error(err)
	}
	if !must(client.Check(t.Context(), "a", token)) {
		t.Error("the token no longer holds")
	}
}

func TestCloseFreesAGrantThatTheAppNeverGot(t *testing.T) {
	s := startSidecar(t)
	holder := must(s.client().Lock(t.Context(), "a"))
	client := s.client()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	_, err := client.Lock(ctx, "a", long, sidelock.OnQueued(func(sidelock.Queued) error {
		check(t, holder.Unlock(ctx))
		s.awaitTickets("a", 1)
		cancel()
		return nil
	}))
	check(t, client.Close())

	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	s.awaitTickets("a", 0)
}

func TestManyHoldsTakeFewThreads(t *testing.T) {
	count := must(strconv.Atoi(cmp.Or(os.Getenv("HOLDS"), "300")))
	ttl := max(2*time.Second, time.Duration(count)*3*time.Millisecond)
	s := startSidecar(t)
	client := s.client()
	// The runtime may use a thread for each processor by itself.
	before := pprof.Lookup("threadcreate").Count() + runtime.GOMAXPROCS(0)
	holds := make([]*sidelock.Hold, count)

	for i := range holds {
		holds[i] = must(client.Lock(t.Context(), fmt.Sprint(i), sidelock.TTL(ttl)))
	}
	time.Sleep(ttl) // Only renewals carry a hold past this.
	for _, hold := range holds {
		check(t, hold.Unlock(t.Context()))
	}

	s.awaitNoLocks()
	threads := pprof.Lookup("threadcreate").Count()
	if t.Log(count, "holds,", threads, "threads"); threads > before+20 {
		t.Error("too many")
	}
}

// An app's generated code panics as it loads if these names are taken.
func TestAnAppMayHaveItsOwnStubs(t *testing.T) {
	source := protodesc.ToFileDescriptorProto(sidelockv1.File_sidelock_v1_lock_proto)
	if _, err := protoregistry.GlobalFiles.FindFileByPath(source.GetName()); err == nil {
		t.Fatal("the client's stubs are in the global registry")
	}
	own := must(protodesc.NewFile(source, protoregistry.GlobalFiles))
	if _, err := protoregistry.GlobalTypes.FindMessageByName(own.Messages().Get(0).FullName()); err == nil {
		t.Fatal("the client's types are in the global registry")
	}
}

func TestExtendRefusesAnOptionThatItWouldIgnore(t *testing.T) {
	hold := must(startSidecar(t).client().Lock(t.Context(), "a"))

	for _, option := range []sidelock.Option{sidelock.Wait(0), sidelock.MaxHold(time.Hour), sidelock.Owner("me")} {
		if err := hold.Extend(t.Context(), long, option); err == nil || !strings.Contains(err.Error(), "only TTL") {
			t.Error(err)
		}
	}
	check(t, hold.Unlock(t.Context()))
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	for _, addr := range []string{"localhost", "localhost:", "localhost:70000", "unix:", "https://localhost:7"} {
		if _, err := sidelock.New(addr); err == nil {
			t.Error("accepted", addr)
		}
	}
	if _, err := (sidelock.Config{Patience: -1}).New(""); err == nil {
		t.Error("accepted a negative patience")
	}
}
