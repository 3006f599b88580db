package sidelockgocron_test

import (
	"errors"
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
