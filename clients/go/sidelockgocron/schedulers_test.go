package sidelockgocron_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/internal/devsidecar"
	"sidelock.invalid/sidelock/sidelockgocron"
	"sidelock.invalid/sidelock/sidelocktest"
)

func TestTwoSchedulersWithALockerRunAJobOnce(t *testing.T) {
	addr, outcomes := devsidecar.Start(t), make(chan int64, 2)
	for range 2 {
		locker := sidelockgocron.NewLocker(connect(t, addr), time.Hour)
		// The second scheduler starts once the first has run, as if its clock were behind.
		runOnce(t, gocron.WithDistributedLocker(locker), outcomes, func() int64 { return locker.Hold("report").FencingToken() })
	}

	if first, second := <-outcomes, <-outcomes; first == skipped || second != skipped {
		t.Error("tokens:", first, second)
	}
}

func TestTwoSchedulersWithAnElectorRunAJobOnceAndHandOver(t *testing.T) {
	addr, outcomes := devsidecar.Start(t), make(chan int64, 3)
	run := func(elector *sidelockgocron.Elector) {
		runOnce(t, gocron.WithDistributedElector(elector), outcomes, func() int64 { return elector.Lead().FencingToken() })
	}
	first := elect(t, connect(t, addr))
	eventually(t, func() bool { return first.IsLeader(t.Context()) == nil })
	second := elect(t, connect(t, addr))

	run(first)
	run(second)
	first.Close()
	eventually(t, func() bool { return second.IsLeader(t.Context()) == nil })
	run(second)

	if led, followed, succeeded := <-outcomes, <-outcomes, <-outcomes; led == skipped || followed != skipped || succeeded <= led {
		t.Error("tokens:", led, followed, succeeded)
	}
}

func TestAnElectorStepsDownOnALossAndStandsAgain(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	elector := elect(t, fake.Client())
	eventually(t, func() bool { return elector.IsLeader(t.Context()) == nil })

	fake.Busy("schedulers")
	fake.Lose("schedulers", "key_removed")
	eventually(t, func() bool { return errors.Is(elector.IsLeader(t.Context()), sidelockgocron.ErrNotLeader) })

	fake.Free("schedulers")
	eventually(t, func() bool { return elector.IsLeader(t.Context()) == nil })
}

func TestALoneElectorRunsAJobThatStartsImmediately(t *testing.T) {
	client, outcomes := connect(t, devsidecar.Start(t)), make(chan int64, 1)
	elector := elect(t, client)

	runOnce(t, gocron.WithDistributedElector(elector), outcomes, func() int64 { return elector.Lead().FencingToken() })

	if <-outcomes == skipped {
		t.Error("it was skipped")
	}
}

func TestAnAlignedDurationJobRunsOnceInEachInterval(t *testing.T) {
	const interval, schedulers, intervals = time.Minute, 3, 4
	fake := sidelocktest.NewFakeSidecar(t)
	var starts [][]time.Time
	for range schedulers {
		scheduler, err := gocron.NewScheduler()
		check(t, err)
		job, err := scheduler.NewJob(gocron.DurationJob(interval), gocron.NewTask(func() {}), sidelockgocron.Aligned(interval))
		check(t, err)
		scheduler.Start()
		next, err := job.NextRuns(intervals)
		check(t, err)
		starts = append(starts, next)
		check(t, scheduler.Shutdown())
	}

	// The fake's clock goes through those moments, at each of which a scheduler asks its locker.
	moments := slices.SortedFunc(slices.Values(slices.Concat(starts...)), time.Time.Compare)
	locker, runs, now := sidelockgocron.NewLocker(fake.Client(), interval/2), 0, moments[0]
	for _, moment := range moments {
		if !moment.Equal(moment.Truncate(interval)) {
			t.Error("not aligned:", moment)
		}
		fake.Advance(moment.Sub(now))
		now = moment
		if lock, err := locker.Lock(t.Context(), "report"); err == nil {
			runs++
			check(t, lock.Unlock(t.Context()))
		}
	}
	if want := int(now.Sub(moments[0])/interval) + 1; runs != want || runs < intervals {
		t.Error(runs, "runs in", want, "intervals")
	}
}

func TestAPrefixKeepsTheJobsOfTwoServicesApart(t *testing.T) {
	fake := sidelocktest.NewFakeSidecar(t)
	for _, service := range []string{"billing/", "search/"} {
		locker := sidelockgocron.NewLocker(fake.Client(), time.Hour).WithPrefix(service)

		_, err := locker.Lock(t.Context(), "main.main.func4")

		if check(t, err); !fake.IsHeld(service+"main.main.func4") || locker.Hold("main.main.func4") == nil {
			t.Error("not held by", service)
		}
	}
}

func TestAMissingSidecarIsLoggedAndARivalIsNot(t *testing.T) {
	logged := make(lines, 100)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(logged, nil)))
	fake := sidelocktest.NewFakeSidecar(t)
	fake.Busy("report")
	fake.Busy("schedulers")
	orphan, err := sidelock.Config{Patience: 50 * time.Millisecond}.New("unix:" + t.TempDir() + "/none")
	check(t, err)
	defer orphan.Close()
	try := func(ctx context.Context, client *sidelock.Client) {
		_, err := sidelockgocron.NewLocker(client, 0).Lock(ctx, "report")
		elector := elect(t, client)
		defer elector.Close()
		if err == nil || elector.IsLeader(ctx) == nil {
			t.Error("it would run")
		}
	}

	if try(t.Context(), fake.Client()); len(logged) > 0 {
		t.Error(<-logged)
	}
	if try(t.Context(), orphan); len(logged) < 2 {
		t.Fatal("only", len(logged), "lines")
	}
	for _, subject := range []string{"job=report", "election=schedulers"} {
		if line := <-logged; !strings.Contains(line, subject) || !strings.Contains(line, "ERROR") || !strings.Contains(line, "unavailable") {
			t.Error(line)
		}
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

const skipped = 0

// runOnce has a real scheduler try the job, and sends the token that it ran with.
func runOnce(t *testing.T, coordination gocron.SchedulerOption, outcomes chan<- int64, token func() int64) {
	ended := make(endings, 1)
	scheduler, err := gocron.NewScheduler(coordination, gocron.WithMonitor(ended))
	check(t, err)
	ranWith := int64(skipped)
	_, err = scheduler.NewJob(gocron.OneTimeJob(gocron.OneTimeJobStartImmediately()),
		gocron.NewTask(func() { ranWith = token() }), gocron.WithName("report"))
	check(t, err)
	scheduler.Start()
	<-ended
	check(t, scheduler.Shutdown())
	outcomes <- ranWith
}

// endings hears of every run that ended or was skipped.
type endings chan struct{}

func (e endings) IncrementJob(uuid.UUID, string, []string, gocron.JobStatus)      { e <- struct{}{} }
func (endings) RecordJobTiming(time.Time, time.Time, uuid.UUID, string, []string) {}

func elect(t *testing.T, client *sidelock.Client) *sidelockgocron.Elector {
	elector := sidelockgocron.NewElector(client, "schedulers", nil)
	t.Cleanup(elector.Close)
	return elector
}

func connect(t *testing.T, addr string) *sidelock.Client {
	client, err := sidelock.New(addr)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
